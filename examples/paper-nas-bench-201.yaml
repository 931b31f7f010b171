# Adaptive-DPT on NAS-Bench-201 at the paper's size, with its selection recipe. It needs a GPU.
name: paper-nas-bench-201
data:
  source: cifar10  # or cifar100, or imagenet16-120
  validation: 0.5
search:
  algorithm: darts-pt
  space: nas-bench-201
  repeats: 1
  epochs: 100
  tune_epochs: 5
  channels: 16
  cells: 5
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
  epochs: 200
  config: {channels: 16, cells: 5}
