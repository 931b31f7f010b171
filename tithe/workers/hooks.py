"""Functions of the user's that take the place of the training loop's own."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tithe.models.calling import is_required


@dataclass(frozen=True)
class Hooks:
    """The user's hooks, imported. None leaves the loop's own in place."""

    optimizer: Callable[..., Any] | None = None  # (model, config) -> torch.optim.Optimizer
    schedule: Callable[..., Any] | None = None  # (progress, config) -> a factor for the learning rates
    loss: Callable[..., Any] | None = None  # (outputs, labels[, config]) -> the batch's loss, or each row's
    metric: Callable[..., Any] | None = None  # (outputs, labels) -> a number, over a whole split
    train: Callable[..., Any] | None = None  # (config, trial), in place of the whole loop
    last_layer: str | None = None

    def for_config(self, config: Mapping[str, Any]) -> "Hooks":
        """Return the hooks, with the configuration given to a loss that takes it."""
        if not (loss := self.loss) or not loss_takes_config(loss):
            return self
        return replace(self, loss=lambda outputs, labels: loss(outputs, labels, config))


def loss_takes_config(loss: Callable[..., Any]) -> bool:
    """Return whether a loss has a third parameter for the configuration: one so named, or a required one."""
    try:
        third = list(inspect.signature(loss).parameters.values())[2]
    except (IndexError, ValueError):
        return False
    return third.name == "config" or is_required(third)
