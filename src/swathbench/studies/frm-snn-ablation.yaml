# FRM-SNN paper, table 15: each subset of the three modules.
name: frm-snn-ablation
datasets: [whu-hi-hanchuan]
splits: [random]
models:
  - name: frm-snn
    modules: {grid: [[1], [2], [3], [1, 2], [1, 3], [2, 3], [1, 2, 3]]}
    per_dataset:
      indian-pines: {patch: 15, steps: 20}
      whu-hi-hanchuan: {steps: 20}
      salinas: {steps: 20}
seeds: 10
report: {layout: ablation, published: true}
