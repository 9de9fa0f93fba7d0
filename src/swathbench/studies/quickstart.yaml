# A small FRM-SNN, an SVM and the control on Indian Pines, under the papers' split and a spatially separated one.
name: quickstart
datasets: [indian-pines]
splits:
  - {name: random, per_class: 200}
  - {name: blocks, gap: 8}
models:
  - name: frm-snn
    label: frm-snn (small)
    width: 24
    branches: 1
    kernels: small
    steps: 2
    patch: 13
    head_gain: 1
    optimizer: adamw
    schedule: cosine
    lr: 0.02
    epochs: 14
  - svm
  - position
seeds: 1
