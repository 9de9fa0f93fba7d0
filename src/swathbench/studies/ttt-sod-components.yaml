# TTT-SOD paper: from a U-Net to the whole method, on clean and corrupted images.
name: ttt-sod-components
datasets: [orssd]
models:
  - {name: ttt-sod, label: U-Net, aspp: false, auxiliary: false}
  - {name: ttt-sod, label: with ASPP, auxiliary: false}
  - {name: ttt-sod, label: with reconstruction, modulation: none}
  - {name: ttt-sod, label: with modulation}
adapters:
  - {name: ttt, only: {model: [with reconstruction, with modulation]}}
# The paper's strengths were not available. These are ImageNet-C's, at severity 3.
corruptions: [gaussian-blur, gaussian-noise, contrast]
seeds: 3
