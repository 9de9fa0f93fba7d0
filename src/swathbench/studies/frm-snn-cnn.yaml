# FRM-SNN paper, tables 10 and 11: against five CNNs, class by class.
name: frm-snn-cnn
datasets: [whu-hi-hanchuan, houston-2013]
splits: [random]
models:
  - ssrn
  - dpyresnet
  - resnet34
  - contextualnet
  - a2s2k-resnet
  - name: frm-snn
    per_dataset:
      indian-pines: {patch: 15, steps: 20}
      whu-hi-hanchuan: {steps: 20}
      salinas: {steps: 20}
seeds: 10
report: {layout: per-class, published: true}
