"""Facility location: within each class, the rows that leave every other row close to a chosen one."""

import math
from dataclasses import dataclass

import numpy as np

from tithe.data.dataset import Indices
from tithe.extras import require_extra
from tithe.seeding import stream
from tithe.selectors.base import Floats, Learner, Selection, class_budgets, divide, subset_size


@dataclass(frozen=True)
class FacilityLocation:
    """Selects once the rows that best represent each class's inputs."""

    fraction: float = 0.1
    part_rows: int = 3000  # memory grows with its square; larger classes are covered in random parts

    def select(self, learner: Learner, epoch: int) -> Selection | None:
        return None if epoch else learner.solver.share(repr(self), lambda: self._choose(learner))

    def _choose(self, learner: Learner) -> Selection:
        labels, rng = learner.train_labels, stream(learner.seed, "facility location")
        chosen = [
            part[representatives(learner.inputs(part), share)]
            for rows, budget in class_budgets(labels, subset_size(self.fraction, len(labels)))
            for part, share in divide(rows, budget, math.ceil(len(rows) / self.part_rows), rng)
        ]
        return Selection(np.concatenate(chosen))


def representatives(inputs: Floats, budget: int) -> Indices:
    """Return the positions of `budget` rows that lie nearest to all the others."""
    if budget == len(inputs):  # which submodlib refuses
        return np.arange(budget)
    require_extra("facility-location")
    from submodlib import FacilityLocationFunction

    products = inputs @ inputs.T
    squares = products.diagonal()
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))
    # submodlib's own Euclidean similarity is almost flat on images.
    similarity = distances.max() - distances
    function = FacilityLocationFunction(len(inputs), "dense", separate_rep=False, sijs=similarity)
    picks = function.maximize(budget, "LazyGreedy", show_progress=False)
    return np.array([row for row, _gain in picks])
