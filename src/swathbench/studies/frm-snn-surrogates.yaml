# FRM-SNN paper, table 12: surrogate gradients and time steps.
name: frm-snn-surrogates
datasets: [pavia-university]
splits: [random]
models:
  - name: frm-snn
    surrogate: {grid: [h1, h2, h3, h4, sigmoid, sad, aad]}
    steps: {grid: [10, 20, 30, 40]}
    per_dataset: {indian-pines: {patch: 15}}
seeds: 10
report: {layout: sweep, published: true}
