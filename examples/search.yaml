name: search
plugins: [small_cnn.py]
datasets: [indian-pines]
splits: [random]
models:
  - {name: small-cnn, search: true}
  - {name: svm, C: {loguniform: [1, 1e4]}}
  - position
seeds: 3
search: {trials: 12}
