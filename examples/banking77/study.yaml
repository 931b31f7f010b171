# Fine-tunes all-MiniLM-L6-v2 to tell 77 intents of a bank's customers. It needs `pip install tithe[transformers]`.
# Put train.csv and test.csv in a folder `banking_data` beside this file. They are in that folder of
# https://github.com/PolyAI-LDN/task-specific-datasets (Banking77: Casanueva et al., PolyAI, 2020; CC BY 4.0).
name: banking77
data:
  source: banking_data
  label: category
  text: text
  tokenizer: sentence-transformers/all-MiniLM-L6-v2
  validation: 0.1
model: intents:Intents
hooks: {optimizer: intents:optimizer}
search:
  space:
    lr: {low: 3e-5, high: 3e-4, log: true}
    head_lr: {low: 5e-3, high: 3e-2, log: true}
    batch_size: 32
  trials: 3
  min_epochs: 1
  max_epochs: 2
  eta: 2
final: {top: 1, epochs: 1}
