# Our own classifiers against default FRM-SNN, an SVM and the control. Default FRM-SNN wants a GPU.
name: beyond
datasets: [indian-pines]
splits: [random, blocks]
models:
  - {name: frm-snn, patch: 15, map: labelled}
  - {name: frm-snn-eco, map: labelled, only: {split: random}}
  - {name: frm-cnn-eco, map: labelled, only: {split: random}}
  - {name: guided-lda, map: labelled}
  - svm
  - position
seeds: 10
