# The search behind blended-stats' defaults, on held-out training images. It shares quickstart-saliency's model.
name: search-adapter
datasets: [orssd]
models: [ttt-sod-lite]
adapters:
  - {name: blended-stats, search: true}
  - running-stats
  - tent
  - ttt
corruptions: [gaussian-noise, gaussian-blur, contrast]
search: {trials: 10}
