# Put a text in input.txt beside this file, then: tithe run study.yaml
name: shakespeare
train: tuned:train
objective: val_loss
search:
  space:
    lr: {low: 3e-4, high: 3e-2, log: true}
    decay: {low: 1e-3, high: 0.3, log: true}
    dropout: {low: 0.0, high: 0.3}
  start: {lr: 1e-3, decay: 0.01, dropout: 0.1}  # what plain.py uses
  max_epochs: 6  # the script's EPOCHS
