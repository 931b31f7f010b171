# The demo: 1,797 small images that ship with scikit-learn, so it needs no download.
name: digits-demo
data:
  source: digits
model: cnn
search:
  algorithm: gp-hyperband
  space:
    lr: {low: 1e-3, high: 0.2, log: true}
    weight_decay: {low: 1e-5, high: 1e-2, log: true}
    dropout: {low: 0.0, high: 0.5}
    channels: {choices: [8, 16, 32]}
    batch_size: 16
  trials: 30
  min_epochs: 3
  max_epochs: 27
subset:
  selector: glister
  fraction: 0.1
final: {top: 3}
