# The search that found frm-snn-eco: a small FRM-SNN within a fifth of the default's energy, on validation pixels.
name: search-eco
datasets: [indian-pines]
splits: [random]
models:
  - name: frm-snn
    label: frm-snn (searched)
    branches: 1
    kernels: small
    head_gain: 1
    optimizer: adamw
    schedule: cosine
    epochs: 30
    map: labelled
    lr: {loguniform: [0.005, 0.04]}
    steps: {choice: [1, 2]}
    width: {choice: [24, 32]}
    patch: {choice: [13, 15, 17]}
    smoothing: {uniform: [0, 0.2]}
    flips: {choice: [false, true]}
# A split that none of the ten seeds 0 to 9 draws.
split_seed: 100
seeds: [100]
search: {trials: 14, constraints: [cost/energy_uj < 65], early_stopping: true, parallel: 1}
