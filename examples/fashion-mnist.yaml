# The built-in CNN and its default space. The data (30 MB) is downloaded unless data.root has it.
name: fashion-bohb
data:
  source: fashion-mnist
model: cnn
search: {algorithm: bohb, trials: 30, min_epochs: 1, max_epochs: 9}
subset: {selector: glister, fraction: 0.1}
