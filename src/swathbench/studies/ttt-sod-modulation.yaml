# TTT-SOD paper: the four forms of cross-task modulation.
name: ttt-sod-modulation
datasets: [orssd]
models:
  - {name: ttt-sod, modulation: {grid: [spatial, channel, parallel, sequential]}}
seeds: 3
report: {layout: ablation}
