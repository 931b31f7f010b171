"""Replaying a training step as one CUDA graph. Small networks are bound by kernel launches."""

from collections.abc import Callable

import torch
from torch import Tensor

EAGER_STEPS = 2  # real steps, in which optimiser state and cuDNN plans come to exist


class GraphedStep:
    """Records a step as a CUDA graph, and replays it.

    For models whose forward makes no decision in Python. It records again when the shapes change.
    """

    def __init__(self) -> None:
        self._shapes: list[torch.Size] = []
        self._calls = 0

    def run(self, step: Callable[..., None], *batch: Tensor) -> None:
        """Take one step on the batch.

        `step` is not kept: that would tie its owner into a cycle, and hold GPU memory after the trial.
        """
        if (shapes := [tensor.shape for tensor in batch]) != self._shapes:
            self._shapes, self._calls = shapes, 0
        self._calls += 1
        if self._calls <= EAGER_STEPS:
            step(*batch)
            return
        if self._calls == EAGER_STEPS + 1:
            self._batch = [torch.empty_like(tensor) for tensor in batch]
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                step(*self._batch)
        for recorded, tensor in zip(self._batch, batch, strict=True):
            recorded.copy_(tensor)
        self._graph.replay()
