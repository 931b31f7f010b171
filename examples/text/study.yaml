# Tells which package of Python's standard library a line of documentation is from.
name: docstring-topics
data: {source: "topics:datasets"}
model: topics:Classifier
objective: balanced-accuracy
search:
  space:
    optimizer: adam
    lr: {low: 3e-3, high: 0.1, log: true}
    width: {choices: [16, 32, 64]}
    dropout: {low: 0.0, high: 0.6}
  trials: 12
final: {top: 2}
