"""Selectors that ignore the data. All trials of a study see the same rows, so they compare fairly."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tithe.data.dataset import Indices
from tithe.seeding import stream
from tithe.selectors.base import Learner, Selection, subset_size


@dataclass(frozen=True)
class Full:
    """Selects every row."""

    def select(self, learner: Learner, epoch: int) -> Selection:
        return Selection(np.arange(len(learner.train_labels)))


@dataclass(frozen=True)
class Random:
    """Selects rows at random, every `refresh` epochs."""

    fraction: float = 0.1
    refresh: int | Literal["never"] = 1

    def select(self, learner: Learner, epoch: int) -> Selection | None:
        if epoch > 0 and (self.refresh == "never" or epoch % self.refresh):
            return None
        rows = len(learner.train_labels)
        budget = subset_size(self.fraction, rows)
        if self.refresh == "never":
            return Selection(stream(learner.seed, "random", 0).choice(rows, budget, replace=False))
        return Selection(next_rows(learner.seed, rows, epoch // self.refresh, budget))


def next_rows(seed: int, rows: int, turn: int, count: int, spare: int = 0) -> Indices:
    """Return the next `count` rows of a shuffle, so that none comes again before the others have come.

    `spare` more follow them, and are not used up.
    """
    shuffle, part = divmod(turn, rows // count)
    shuffled: Indices = stream(seed, "pack", shuffle).permutation(rows)
    return shuffled.take(part * count + np.arange(count + spare), mode="wrap")
