# FRM-SNN with the paper's recipe and both controls, under both splits, ten seeds each. It wants a GPU.
name: leakage
datasets: [indian-pines]
splits: [random, blocks]
models:
  - {name: frm-snn, patch: 15, steps: 10}
  - svm
  - position
seeds: 10
