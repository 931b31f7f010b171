"""What the selectors that follow a trial's weights have in common: when they choose, and from which rows."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tithe.data.dataset import Indices
from tithe.seeding import stream
from tithe.selectors.base import Learner, Problem, Selection, subset_size
from tithe.selectors.baselines import Full, Random


@dataclass(frozen=True)
class Adaptive(ABC):
    """Selects from a pool of candidates, by the trial's weights. docs/selection.md explains each setting."""

    fraction: float = 0.1
    refresh: int = 1
    pool: float | Literal["all"] = 2.0
    warm_start: float = 0.0

    @abstractmethod
    def problem(self, learner: Learner, pool: Indices, budget: int, rng: np.random.Generator) -> Problem:
        """Pose the choice of `budget` positions in the pool, which then needs no model or data."""

    def select(self, learner: Learner, epoch: int) -> Selection | None:
        """Return the epoch's rows: the warm start's, a random first subset, or a choice from a pool."""
        # A warm start spends the cost of its share of the subset epochs on fewer full-data epochs.
        skipped_to = math.floor(self.warm_start * learner.total_epochs)
        if epoch < skipped_to and (learner.first_rung or skipped_to) < skipped_to:
            # The same passes in even parts, since a rung among the skipped epochs would train nothing.
            return Random(self.fraction).select(learner, epoch)
        if epoch < math.ceil(round(self.fraction * skipped_to, 6)):
            return Full().select(learner, epoch)
        if epoch < skipped_to:
            return Selection(np.arange(0))
        if epoch == 0:  # untrained weights say nothing about the rows
            return self._first(learner)
        if (epoch - skipped_to) % self.refresh:
            return None
        if subset_size(self.fraction, len(learner.train_labels)) == len(learner.train_labels):
            return Full().select(learner, epoch)
        return self._refreshed(learner, epoch)

    def pool_size(self, budget: int, rows: int) -> int:
        """Return how many of the rows are candidates."""
        return rows if self.pool == "all" else min(rows, round(self.pool * budget))

    def _first(self, learner: Learner) -> Selection | None:
        return Random(self.fraction, "never").select(learner, 0)

    def _refreshed(self, learner: Learner, epoch: int) -> Selection:
        rows, rng = len(learner.train_labels), stream(learner.seed, "pool", epoch)
        budget = subset_size(self.fraction, rows)
        pool = rng.choice(rows, self.pool_size(budget, rows), replace=False)
        chosen = learner.solver.solve(self.problem(learner, pool, budget, rng))
        return Selection(pool[chosen.rows], chosen.weights)
