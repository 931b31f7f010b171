# Fine-tunes ResNet-50 on a folder of images. `python make_photos.py` writes a small one.
name: resnet-fine-tuning
packages: [transformers]
data: {source: photos, resize: 32, normalise: imagenet, augment: [crop]}
model: resnet:build
hooks: {optimizer: resnet:optimizer}
search:
  space:
    lr: {low: 3e-4, high: 1e-2, log: true}
    backbone_share: {choices: [0.1, 0.3, 1.0]}
    batch_size: 32
  trials: 4
  min_epochs: 2
  max_epochs: 6
subset: {fraction: 0.2}
final: {top: 1, epochs: 6}
