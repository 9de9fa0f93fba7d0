# FRM-SNN paper, table 13: kernel sizes.
name: frm-snn-kernels
datasets: [pavia-university, indian-pines, whu-hi-hanchuan, whu-hi-longkou, houston-2013, salinas]
splits: [random]
models:
  - name: frm-snn
    per_dataset: &best
      indian-pines: {patch: 15, steps: 20}
      whu-hi-hanchuan: {steps: 20}
      salinas: {steps: 20}
  - {name: frm-snn-13, per_dataset: *best}
  - {name: frm-snn-35, per_dataset: *best}
seeds: 10
report: {published: true}
