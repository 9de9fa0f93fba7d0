# FRM-SNN paper, tables 4 to 9: against the two other spiking networks, class by class.
name: frm-snn-spiking
datasets: [pavia-university, indian-pines, whu-hi-hanchuan, whu-hi-longkou, houston-2013, salinas]
splits: [random]
models:
  - name: snn-ssem
    per_dataset: {pavia-university: {steps: 70}}
  - name: snn-dp
    per_dataset:
      pavia-university: {steps: 40}
      whu-hi-hanchuan: {steps: 40}
      salinas: {steps: 40}
  - name: frm-snn
    per_dataset:
      indian-pines: {patch: 15, steps: 20}
      whu-hi-hanchuan: {steps: 20}
      salinas: {steps: 20}
seeds: 10
report: {layout: per-class, published: true}
