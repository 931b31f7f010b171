"""A model's `parameters` and `latency`, which are known before it is trained."""

import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from tithe.selectors.probe import inference
from tithe.user_code import explain
from tithe.workers.errors import InfeasibleError

logger = logging.getLogger(__name__)

WARM_UP_CALLS, FEWEST_CALLS, MOST_CALLS = 2, 7, 300
TIMED_MILLISECONDS = 25
QUANTILE = 0.1  # interruptions only ever add time

Call = Callable[[], Any]


def count_all_parameters(model: nn.Module) -> int:
    """Count the model's parameters, frozen ones too, since a device must hold them all."""
    return sum(each.numel() for each in model.parameters() if not nn.parameter.is_lazy(each))


def latency(model: nn.Module, call: Call, device: torch.device) -> float:
    """Return the milliseconds that `call` takes, with the model in evaluation mode and not compiled.

    On a CPU that is one thread's own time, which leaves out what other processes take. On a GPU it is
    the time between two events on the stream.
    """
    threads, times = torch.get_num_threads(), list[float]()
    timed = _gpu_milliseconds if device.type == "cuda" else _cpu_milliseconds
    torch.set_num_threads(1)
    try:
        with (
            inference(model),
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            torch.autocast(device.type, enabled=False),
            torch.compiler.set_stance("force_eager"),
        ):
            for _ in range(WARM_UP_CALLS):
                call()
            while len(times) < FEWEST_CALLS or (sum(times) < TIMED_MILLISECONDS and len(times) < MOST_CALLS):
                times.append(timed(call))
    finally:
        torch.set_num_threads(threads)
    return float(f"{np.quantile(times, QUANTILE):.3g}")


def _cpu_milliseconds(call: Call) -> float:
    started = time.thread_time_ns()
    call()
    return (time.thread_time_ns() - started) / 1e6


def _gpu_milliseconds(call: Call) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


@dataclass(frozen=True)
class Footprint:
    """What a study wants measured of one job's model. By default, nothing.

    Attributes:
        names: Those of `parameters` and `latency` that the study's objectives and constraints name.
        objection: Says which constraints some metrics break, if any.
        remembered: Returns the latency that the study has for this model with so many parameters. If it has
            none, it takes one from the given function.
    """

    names: Collection[str] = ()
    objection: Callable[[dict[str, float]], str | None] = lambda _: None
    remembered: Callable[[int, Callable[[], float]], float] = lambda _, measure: measure()

    def of(self, model: nn.Module, call: Call | None, device: torch.device) -> dict[str, float]:
        """Measure a model. `call` runs it on one row. One that is too large is not timed."""
        if call and any(map(nn.parameter.is_lazy, model.parameters())):
            with inference(model):
                call()
        found: dict[str, float] = {"parameters": (count := count_all_parameters(model))}
        if call and "latency" in self.names and not self.objection(found):
            found["latency"] = self.remembered(count, lambda: latency(model, call, device))
        return found


class LoopFootprint:
    """Measures the model of a loop that is not Tithe's: the one that it names, or else one that it shows."""

    def __init__(self, measure: Callable[[nn.Module, Call | None], None], wanted: bool) -> None:
        self._measure, self.due = measure, wanted

    def named(self, model: nn.Module, call: Call | None) -> None:
        """Measure this model now, in the place of any other."""
        self.due = False
        self._measure(model, call)

    def shown(self, model: nn.Module, call: Callable[..., Any], *inputs: Any) -> None:
        """Measure a model on the first row of a training batch, unless one has been measured."""
        if not self.due:
            return
        rows = next((len(each) for each in tree_leaves(inputs) if isinstance(each, Tensor) and each.ndim), 0)
        row = tree_map_only(
            Tensor, lambda each: each[:1].clone() if each.shape[:1] == (rows,) else each, inputs
        )
        try:
            self.named(model, lambda: call(*row))
        except InfeasibleError:
            raise
        except Exception as error:  # the loop may yet report a latency itself
            logger.warning("the model cannot be timed on its batch's first row: %s", explain(error))
            self.named(model, None)

    def watch(self, model: Any) -> None:
        """Measure a model when it is first called in training. Selectors call it too, without gradients."""
        if not (self.due and isinstance(model, nn.Module)) or isinstance(model, torch.jit.ScriptModule):
            return
        alone = model.module if isinstance(model, nn.parallel.DistributedDataParallel) else model

        @torch.compiler.disable  # type: ignore[untyped-decorator]
        def before_call(_: nn.Module, args: Any, kwargs: Any) -> None:
            if torch.is_grad_enabled():
                hook.remove()
                self.shown(alone, lambda args, kwargs: alone(*args, **kwargs), args, kwargs)

        hook = model.register_forward_pre_hook(before_call, with_kwargs=True)
