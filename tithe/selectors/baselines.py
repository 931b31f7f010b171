"""Selectors that ignore the data. All trials of a study see the same rows, so they compare fairly."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tithe.seeding import stream
from tithe.selectors.base import Learner, Selection, subset_size


@dataclass(frozen=True)
class Full:
    def select(self, learner: Learner, epoch: int) -> Selection:
        return Selection(np.arange(len(learner.train_labels)))


@dataclass(frozen=True)
class Random:
    fraction: float = 0.1
    refresh: int | Literal["never"] = 1

    def select(self, learner: Learner, epoch: int) -> Selection | None:
        if epoch > 0 and (self.refresh == "never" or epoch % self.refresh):
            return None
        rows, rng = len(learner.train_labels), stream(learner.seed, "random", epoch)
        return Selection(rng.choice(rows, subset_size(self.fraction, rows), replace=False))
