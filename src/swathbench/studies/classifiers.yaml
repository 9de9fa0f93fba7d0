# Every kind of classifier at one patch size, under both splits. It wants a GPU.
name: classifiers
datasets: [indian-pines, salinas-a]
splits: [random, blocks]
models:
  - {name: frm-snn, patch: &patch 9}
  - {name: frm-cnn, patch: *patch}
  - {name: snn-dp, patch: *patch}
  - {name: snn-ssem, patch: *patch}
  - {name: ssrn, patch: *patch}
  - {name: a2s2k-resnet, patch: *patch}
  - {name: contextualnet, patch: *patch}
  - {name: resnet34, patch: *patch}
  - {name: dpyresnet, patch: *patch}
  - {name: presnet, patch: *patch}
  - {name: hybridsn, patch: *patch}
  - {name: ssftt, patch: *patch}
  - {name: guided-lda, patch: *patch}
  - random-forest
  - svm
  - position
seeds: 10
