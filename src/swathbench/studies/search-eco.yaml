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
    epochs: 36
    map: labelled
    steps: 2
    lr: {loguniform: [0.008, 0.04]}
    weight_decay: {loguniform: [1e-3, 0.2]}
    width: {choice: [32, 48]}
    patch: {choice: [13, 15]}
    smoothing: {uniform: [0.05, 0.2]}
# A split that none of the ten seeds 0 to 9 draws.
split_seed: 100
seeds: [100]
search: {trials: 12, constraints: [cost/energy_neurobench_uj < 65], early_stopping: true, parallel: 1}
