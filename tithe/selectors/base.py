"""What a selector is, and what it may ask of the trial that it selects for."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import Indices

Floats = NDArray[np.float32]
Problem = Callable[[], Indices]
Solver = Callable[[Problem], Indices]


@dataclass(frozen=True)
class LastLayer:
    """The last linear layer's inputs and outputs on some rows, and their labels."""

    features: Floats
    logits: Floats
    labels: Indices

    def take(self, positions: Indices) -> "LastLayer":
        return LastLayer(self.features[positions], self.logits[positions], self.labels[positions])


@dataclass(frozen=True)
class Learner:
    """A trial as selectors see it. It offers no way to reach the validation or test rows."""

    train_labels: Indices
    guide_labels: Indices
    batch_size: int
    total_epochs: int
    seed: int
    score: Callable[[Literal["train", "guide"], Indices], LastLayer]  # runs the current weights
    solve: Solver  # runs a picklable problem, in the study's shared actor if there is one


class Selector(Protocol):
    def select(self, learner: Learner, epoch: int) -> Indices | None:
        """Distinct training rows for this epoch, or None to keep the last epoch's. Never None at epoch 0."""


def solve_here(problem: Problem) -> Indices:
    return problem()


def subset_size(fraction: float, rows: int) -> int:
    # Rounding first keeps 0.29 of 100 rows at 29.
    return max(1, math.floor(round(fraction * rows, 6)))
