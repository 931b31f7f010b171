"""Replaying a training step as one CUDA graph. Small networks are bound by kernel launches."""

from collections.abc import Callable

import torch
from torch import Tensor

Step = Callable[[Tensor, Tensor], None]

EAGER_STEPS = 2  # real steps, in which optimiser state and cuDNN plans come to exist


class GraphedStep:
    """For batches of one shape, and models whose forward makes no decision in Python."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._calls = 0
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self, inputs: Tensor, labels: Tensor) -> None:
        self._calls += 1
        if self._calls <= EAGER_STEPS:
            self._step(inputs, labels)
            return
        if self._calls == EAGER_STEPS + 1:
            self._inputs, self._labels = torch.empty_like(inputs), torch.empty_like(labels)
            with torch.cuda.graph(self._graph):
                self._step(self._inputs, self._labels)
        self._inputs.copy_(inputs)
        self._labels.copy_(labels)
        self._graph.replay()
