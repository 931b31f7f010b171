# Adaptive-DPT on the DARTS space at the paper's size, with its selection recipe. It needs a GPU.
name: paper-darts
data:
  source: cifar10
  validation: 0.5
search:
  algorithm: darts-pt
  space: darts  # or s1, s2, s3, s4
  repeats: 1
  epochs: 50
  tune_epochs: 5
  channels: 16
  cells: 8
  lr: 0.025
  criterion: accuracy
subset:
  selector: glister
  fraction: 0.1
  refresh: 10
  pool: all
  guide_rows: all
  greedy: rounds
  gradient: bias
  per_class: true
  step: 0.025
final:
  epochs: 600
  config: {channels: 36, cells: 20}
