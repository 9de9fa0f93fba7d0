# TTT-SOD paper: the same two on corrupted test sets.
name: ttt-sod-corrupted
datasets: [orssd, eorssd]
models: [ttt-sod]
adapters: [ttt]
# The paper's strengths were not available. These are ImageNet-C's, at severity 3.
corruptions: [gaussian-blur, gaussian-noise, contrast]
seeds: 3
