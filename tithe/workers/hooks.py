"""Functions of the user's that take the place of the training loop's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Hooks:
    """The user's hooks, imported. None leaves the loop's own in place."""

    optimizer: Callable[..., Any] | None = None  # (model, config) -> torch.optim.Optimizer
    schedule: Callable[..., Any] | None = None  # (progress, config) -> a factor for the learning rates
    loss: Callable[..., Any] | None = None  # (outputs, labels) -> the batch's loss, or each row's
    metric: Callable[..., Any] | None = None  # (outputs, labels) -> a number, over a whole split
    train: Callable[..., Any] | None = None  # (config, trial), in place of the whole loop
    last_layer: str | None = None
