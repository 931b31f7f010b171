# Labels each pixel of a noisy picture as background, disc or square.
name: shapes
data: {source: "shapes:Shapes"}
model: shapes:UNet
search:
  space:
    optimizer: adam
    lr: {low: 1e-3, high: 3e-2, log: true}
    width: {choices: [8, 16]}
    batch_size: 16
  trials: 6
  min_epochs: 3
  max_epochs: 9
subset: {fraction: 0.2}
final: {top: 1, epochs: 10}
