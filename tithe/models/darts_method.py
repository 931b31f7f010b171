"""The settings of one DARTS-PT search. Free of torch, so that the spec can take its defaults."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Method:
    """The settings of a DARTS-PT search. docs/architecture-search.md explains each."""

    tune_epochs: int
    settings: dict[str, Any] | None = None  # of the user's model and its training, in place of the next four
    channels: int = 16
    cells: int = 1
    batch_size: int = 64
    lr: float = 0.05
    alpha_lr: float = 3e-4
    order: Literal["first", "second"] = "first"
    discretise: Literal["projection", "largest-alpha"] = "projection"
    projection: Literal["subset", "all"] = "subset"
    criterion: Literal["accuracy", "loss"] = "loss"
