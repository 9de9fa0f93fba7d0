# FRM-SNN paper, section 4.2 and figure 13: energy and firing rates, against the same network with ReLU.
name: frm-snn-energy
datasets: [pavia-university]
splits: [random]
models:
  - {name: frm-snn, per_dataset: &best {indian-pines: {patch: 15}}}
  - {name: frm-cnn, per_dataset: *best}
seeds: 10
report: {published: true}
