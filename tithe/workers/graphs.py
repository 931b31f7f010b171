"""Replaying a training step as one CUDA graph. Small networks are bound by kernel launches."""

import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from tithe.workers.row_limit import without_retries

logger = logging.getLogger(__name__)

EAGER_STEPS = 2  # real steps, in which optimiser state and cuDNN plans come to exist. The last is timed
SHARED_WAIT_SECONDS = 0.02  # that another process on the GPU may cause

Result = TypeVar("Result")


class GraphedStep:
    """Records a step as a CUDA graph and replays it, if the GPU would otherwise wait for its kernels.

    A replay gives what the step would, bit for bit, so that measurement changes no result. It records again
    when the shapes change.
    """

    def __init__(self) -> None:
        self._shapes: list[torch.Size] = []
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls, self._launch_bound = 0, False

    @property
    def replays(self) -> bool:
        """Whether it has a graph."""
        return self._graph is not None

    def run(
        self, step: Callable[..., Result], *batch: Tensor, can_record: Callable[[], bool] = lambda: True
    ) -> Result:
        """Take one step on the batch. The next may overwrite the tensors that it returns.

        `step` is not kept: that would tie its owner into a cycle, and hold GPU memory after the trial.
        """
        if (shapes := [tensor.shape for tensor in batch]) != self._shapes:
            self._shapes, self._calls, self._graph = shapes, 0, None
        self._calls += 1
        if self._calls == EAGER_STEPS:
            return self._timed(step, batch)
        if self._calls == EAGER_STEPS + 1 and self._launch_bound and can_record():
            self._record(step, batch)
        if not self._graph:
            return step(*batch)
        for recorded, tensor in zip(self._batch, batch, strict=True):
            recorded.copy_(tensor)
        self._graph.replay()
        return self._result  # type: ignore[no-any-return]

    def _timed(self, step: Callable[..., Result], batch: tuple[Tensor, ...]) -> Result:
        (stream := torch.cuda.current_stream()).synchronize()
        started = time.perf_counter()
        result = step(*batch)
        launched = time.perf_counter()
        stream.synchronize()
        self._launch_bound = time.perf_counter() - launched < max(launched - started, SHARED_WAIT_SECONDS)
        return result

    def _record(self, step: Callable[..., Result], batch: tuple[Tensor, ...]) -> None:
        stream, generator = torch.cuda.current_stream(), cuda_generator()
        unused, graph = generator.clone_state(), torch.cuda.CUDAGraph()
        # Graphs that were recorded on one stream share cuBLAS's workspace, and could not run together.
        own = None if stream == torch.cuda.default_stream() else stream
        try:
            self._batch = [torch.empty_like(tensor) for tensor in batch]
            with without_retries(), torch.cuda.graph(graph, stream=own):  # it would hold both attempts
                self._result: Any = step(*self._batch)
            self._graph = graph
        except RuntimeError as error:
            torch.cuda.set_stream(stream)
            generator.graphsafe_set_state(unused)  # a failed recording leaves it unusable
            logger.info("the step runs without a CUDA graph: %s", str(error).partition("\n")[0])


def cuda_generator() -> torch.Generator:
    """Return the generator that dropout draws from on the current GPU."""
    return torch.cuda.default_generators[torch.cuda.current_device()]
