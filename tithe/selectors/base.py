"""What a selector is, and what it may ask of the trial that it selects for."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import Indices, Labels, apportion, row_labels, strata

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Selection:
    """The rows that a selector chose."""

    rows: Indices  # distinct positions in the training split
    weights: Floats | None = None  # of each row's loss; equal if None
    mismatch: float = 0  # between its candidates and the guide rows, if the problem measures that


Problem = Callable[[], Selection]


@dataclass(frozen=True)
class LastLayer:
    """The last linear layer's inputs and outputs on some rows, and their labels.

    Labels are class numbers, float values, or booleans for sigmoids. With a target for each token or pixel,
    all three have a second axis, for a sample of the row's positions.
    """

    features: Floats
    logits: Floats
    labels: Labels

    @property
    def per_row(self) -> int:
        """How many positions each row has."""
        return self.logits.shape[1] if self.logits.ndim == 3 else 1

    @property
    def row_labels(self) -> Labels:
        """One label for each row, to group the rows by."""
        return row_labels(self.labels)

    def flat(self) -> "LastLayer":
        """Return each position as a row of its own."""
        if self.logits.ndim < 3:
            return self
        count, parts = len(self.labels) * self.per_row, (self.features, self.logits, self.labels)
        return LastLayer(*(each.reshape(count, *each.shape[2:]) for each in parts))

    def take(self, positions: Indices) -> "LastLayer":
        """Return the rows at these positions."""
        return LastLayer(self.features[positions], self.logits[positions], self.labels[positions])


class Solver(Protocol):
    """Where selections are made: in a study, its shared actor."""

    def solve(self, problem: Problem) -> Selection:
        """Run a picklable problem."""

    def share(self, key: str, compute: Problem) -> Selection:
        """Return a selection that every trial can use. Only the first to ask computes it."""


class LocalSolver:
    """Makes selections in this process."""

    def __init__(self) -> None:
        self._shared: dict[str, Selection] = {}

    def solve(self, problem: Problem) -> Selection:
        return problem()

    def share(self, key: str, compute: Problem) -> Selection:
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]


@dataclass(frozen=True)
class Learner:
    """A trial as selectors see it. It offers no way to reach the validation or test rows."""

    train_labels: Labels
    guide_labels: Labels
    batch_size: int
    total_epochs: float
    seed: int
    score: Callable[[Literal["train", "guide"], Indices], LastLayer]  # runs the current weights
    inputs: Callable[[Indices], Floats]  # training rows, normalised, flat and not augmented
    proxy_logits: Callable[[int], Floats]  # of every training row, by a small network after so many epochs
    solver: Solver
    notes: dict[str, float] = field(default_factory=dict)  # a selector's own, kept in checkpoints
    first_rung: float | None = None  # the epochs after which it may first be ranked, if before the end


class Selector(Protocol):
    """Chooses the training rows of each epoch."""

    def select(self, learner: Learner, epoch: int) -> Selection | None:
        """Return the rows for this epoch, or None to keep the last epoch's. Never None at epoch 0."""


def subset_size(fraction: float, rows: int) -> int:
    """Return how many rows a fraction comes to, which is at least one."""
    # Rounding first keeps 0.29 of 100 rows at 29.
    return max(1, math.floor(round(fraction * rows, 6)))


def class_budgets(labels: Labels, budget: int) -> list[tuple[Indices, int]]:
    """Return the rows of each class that gets a share of the budget, with that share."""
    labels = strata(labels)
    sizes = np.bincount(labels)
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    return [
        (rows, int(share)) for rows, share in zip(members, apportion(budget, sizes), strict=True) if share
    ]


def divide(rows: Indices, budget: int, parts: int, rng: np.random.Generator) -> list[tuple[Indices, int]]:
    """Split the rows at random, each part with its share of the budget, so that its work stays bounded."""
    pieces = np.array_split(rng.permutation(rows), parts)
    shares = apportion(budget, np.array([len(piece) for piece in pieces]))
    return [(piece, int(share)) for piece, share in zip(pieces, shares, strict=True) if share]
