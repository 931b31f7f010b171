name: lightning
model: tuned:build
data: tuned:Digits
objective: val_acc
search:
  trials: 20
  min_epochs: 1
  max_epochs: 9
  space:
    lr: {low: 3e-4, high: 0.03, log: true}
    width: {choices: [128, 256, 512]}
    dropout: {low: 0, high: 0.5}
