# The Adaptive-DPT paper's DEHB space, with the selection settings that the paper intends.
name: mnist-dehb
data:
  source: mnist
  validation: 0.1667  # 10,000 rows
model: mnist_networks:dehb_network
objective: loss
search:
  algorithm: dehb
  space:
    kernel_1: {choices: [3, 5, 7]}
    kernel_2: {choices: [3, 5, 7]}
    channels_1: {low: 3, high: 64}
    channels_2: {low: 3, high: 64}
    stride_1: {low: 1, high: 2}
    stride_2: {low: 1, high: 2}
    hidden: {low: 32, high: 256, log: true}
    dropout: {low: 0.0, high: 0.5}
    batch_size: {choices: [2, 4, 8, 16, 32, 64]}
    optimizer: adadelta
    lr: {low: 1e-6, high: 0.1, log: true}
    schedule: constant
  trials: 30
  min_epochs: 3
  max_epochs: 27
subset:
  selector: glister
  fraction: 0.2
  refresh: 10
  pool: all
  guide_rows: all
  greedy: stochastic
  gradient: bias
  step: 0.025
