# Finds the best width and blocks for resnet.py with half the original's 170,586 parameters.
name: half-resnet
data: {source: cifar10, resize: 16}
model: resnet:build
constraints: {parameters: {max: 85293}}
search:
  space:
    width: {low: 12, high: 32, step: 4}
    optimizer: muon
    lr: 0.01
    weight_decay: 0.3
    schedule: linear
    batch_size: 128
  max_epochs: 3
