# The Adaptive-DPT paper's BOHB space, with conditional parameters and a model of your own.
name: mnist-bohb
data:
  source: mnist
model: mnist_networks:bohb_network
search:
  algorithm: bohb
  space:
    blocks: {low: 1, high: 3}
    filters_1: {low: 4, high: 64, log: true}
    filters_2: {low: 4, high: 64, log: true, when: {blocks: [2, 3]}}
    filters_3: {low: 4, high: 64, log: true, when: {blocks: 3}}
    hidden: {low: 8, high: 256, log: true}
    dropout: {low: 0.0, high: 0.9}
    optimizer: {choices: [adam, sgd]}
    momentum: {low: 0.0, high: 0.99, when: {optimizer: sgd}}
    lr: {low: 1e-6, high: 0.1, log: true}
    batch_size: 64
    schedule: constant
  trials: 30
  min_epochs: 1
  max_epochs: 9
subset: {selector: glister, fraction: 0.2}
