# FRM-SNN paper, table 14: one, two or three branches.
name: frm-snn-width
datasets: [pavia-university, indian-pines, whu-hi-hanchuan, whu-hi-longkou, houston-2013, salinas]
splits: [random]
models:
  - name: frm-snn
    per_dataset: &best
      indian-pines: {patch: 15, steps: 20}
      whu-hi-hanchuan: {steps: 20}
      salinas: {steps: 20}
  - {name: frm-snn-w1, per_dataset: *best}
  - {name: frm-snn-w3, per_dataset: *best}
seeds: 10
report: {published: true}
