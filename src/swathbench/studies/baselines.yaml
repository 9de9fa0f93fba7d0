# Every kind of built-in classifier with its own published recipe, on Indian Pines. It wants a GPU.
name: baselines
datasets: [indian-pines]
splits: [random]
models:
  - {name: frm-snn, patch: 15}
  - frm-cnn
  - snn-dp
  - snn-ssem
  - ssrn
  - a2s2k-resnet
  - contextualnet
  - resnet34
  - dpyresnet
  - presnet
  - hybridsn
  - ssftt
  - random-forest
  - svm
  - position
seeds: 1
