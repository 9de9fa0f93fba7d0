# FRM-SNN paper, table 3: time steps.
name: frm-snn-steps
datasets: [pavia-university, indian-pines, whu-hi-hanchuan, whu-hi-longkou, houston-2013, salinas]
splits: [random]
models:
  - name: frm-snn
    steps: {grid: [10, 20, 30, 40]}
    per_dataset: {indian-pines: {patch: 15}}
seeds: 10
report: {layout: sweep, published: true}
