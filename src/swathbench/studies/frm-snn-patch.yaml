# FRM-SNN paper, table 2: patch sizes.
name: frm-snn-patch
datasets: [pavia-university, indian-pines, whu-hi-hanchuan, whu-hi-longkou, houston-2013, salinas]
splits: [random]
models:
  - name: frm-snn
    patch: {grid: [9, 11, 13, 15, 17]}
    # The table's best Salinas row is table 3's at 20 steps.
    per_dataset: {salinas: {steps: 20}}
seeds: 10
report: {layout: sweep, published: true}
