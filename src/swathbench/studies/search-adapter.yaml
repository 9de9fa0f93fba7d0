# The search behind blended-stats' defaults, on held-out training images. It shares quickstart-saliency's model.
name: search-adapter
datasets: [orssd]
models: [ttt-sod-lite]
adapters:
  # Its other defaults are the winner of ten trials with `search: true` at tolerance 0.
  - {name: blended-stats, tolerance: {choice: [0.15, 0.3, 0.5]}}
  - running-stats
  - tent
  - ttt
corruptions: [gaussian-noise, gaussian-blur, contrast]
# The unadapted model's validation S, less 0.002. That varies with the hardware, so set it from your own model's.
search: {trials: 3, constraints: [val/clean_s >= 0.8107]}
