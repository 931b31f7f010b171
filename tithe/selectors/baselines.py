"""Selectors that ignore the weights. All trials of a study see the same rows, so they compare fairly."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tithe.data.dataset import Indices
from tithe.seeding import stream
from tithe.selectors.base import Learner, subset_size


@dataclass(frozen=True)
class Full:
    def select(self, learner: Learner, epoch: int) -> Indices:
        return np.arange(len(learner.train_labels))


@dataclass(frozen=True)
class Random:
    fraction: float = 0.1
    refresh: int | Literal["never"] = 1

    def select(self, learner: Learner, epoch: int) -> Indices | None:
        if epoch > 0 and (self.refresh == "never" or epoch % self.refresh):
            return None
        rows = len(learner.train_labels)
        return stream(learner.seed, "random", epoch).choice(
            rows, subset_size(self.fraction, rows), replace=False
        )
