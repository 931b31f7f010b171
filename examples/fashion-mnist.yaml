# The built-in CNN and its default space. The data (30 MB) is downloaded unless data.root has it.
name: fashion
data:
  source: fashion-mnist
model: cnn
search: {max_epochs: 9}
