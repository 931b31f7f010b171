# Searches resnet.py's blocks as one supernet, at its original width and with half its parameters.
name: half-resnet-supernet
data: {source: cifar10, resize: 16}
model: resnet:build
constraints: {parameters: {max: 85293}}
search:
  algorithm: darts-pt
  space: {width: 16, optimizer: muon, lr: 0.01, weight_decay: 0.3, schedule: linear, batch_size: 128}
  repeats: 1
  epochs: 6
subset: {fraction: 0.05}
final: {epochs: 3}
