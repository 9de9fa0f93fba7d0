# The search behind guided-lda's defaults. docs/reproduction.md says how its five winners led to them.
name: search-blocks
datasets: [indian-pines]
splits: [blocks]
models:
  - {name: guided-lda, search: true, map: labelled}
# One split's validation tiles are a weak guide, so five are searched. None is drawn by the seeds 0 to 9.
seeds: [100, 101, 102, 103, 104]
search: {trials: 12, per_split: true}
