# A regression on a CSV. `python make_table.py` writes it.
name: diabetes-mlp
data: {source: diabetes.csv, label: progression, task: regression}
model: mlp
search:
  space:
    lr: {low: 1e-3, high: 0.1, log: true}
    hidden: {low: 8, high: 128, log: true}
    dropout: {low: 0.0, high: 0.5}
    batch_size: 16
  start: [{lr: 0.01, hidden: 64, dropout: 0.0}] # your present settings, to compare with the winner
  trials: 20
subset: {fraction: 0.3}
