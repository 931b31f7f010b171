# Architecture search that two CPU cores can finish. `tithe check` shows the sizes that it will take.
name: cifar10-nas
data:
  source: cifar10
  resize: 16
  validation: 0.5
search: {algorithm: darts-pt, space: nas-bench-201}
subset: {selector: glister, fraction: 0.1}
