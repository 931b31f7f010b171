"""Selectors that ignore the data. All trials of a study see the same rows, so they compare fairly."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tithe.data.dataset import Indices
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
        rows = len(learner.train_labels)
        budget = subset_size(self.fraction, rows)
        if self.refresh == "never":
            return Selection(stream(learner.seed, "random", 0).choice(rows, budget, replace=False))
        return Selection(deal(learner.seed, rows, epoch // self.refresh, budget))


def deal(seed: int, rows: int, turn: int, count: int, spare: int = 0) -> Indices:
    """The next `count` rows of a shuffled pack, so that none comes again before the others have come.

    `spare` more follow them, and stay in the pack.
    """
    pack, hand = divmod(turn, rows // count)
    shuffled: Indices = stream(seed, "pack", pack).permutation(rows)
    return shuffled.take(hand * count + np.arange(count + spare), mode="wrap")
