# TTT-SOD paper: its test-time training against TTT-Rot, TENT and UDA, and our two methods without gradients.
name: ttt-sod-methods
datasets: [eorssd]
models: [ttt-sod]
adapters: [bn-stats, ttt-rot, tent, uda, ttt, running-stats, blended-stats]
# The paper's strengths were not available. These are ImageNet-C's, at severity 3.
corruptions: [gaussian-blur, gaussian-noise, contrast]
seeds: 3
