"""Regularised evolution (Real et al., 2019): mutate a small tournament's winner, and retire the oldest."""

from collections.abc import Sequence

import numpy as np

from tithe.records.trials import Trial
from tithe.search.ranking import objective_loss
from tithe.search.searchers.base import Request, Searcher, Suggestion, results
from tithe.search.searchers.encoding import Encoding, Point
from tithe.spec.space import values_of

TOURNAMENT_SHARE = 0.25
STEP = 0.15  # of a range, as a standard deviation


class Evolution(Searcher):
    """Takes the latest results for its population, and changes one parameter of a good member."""

    def suggest(self, trials: Sequence[Trial], request: Request) -> Suggestion:
        size, rng = self.search.population or 0, request.rng
        if len(population := results(trials)[-size:]) < size:
            return self.at_random(rng)
        entrants = rng.choice(size, max(2, round(TOURNAMENT_SHARE * size)), replace=False)
        parent = min(
            (population[index] for index in entrants), key=lambda each: objective_loss(each, self.plan)
        )
        return Suggestion(self.encoding.decode(mutated(self.point(parent), self.encoding, rng)), "evolved")


def mutated(parent: Point, encoding: Encoding, rng: np.random.Generator) -> Point:
    """A point that differs from its parent on one axis."""
    point, axis = parent.copy(), rng.integers(len(encoding.axes))
    if choices := encoding.choices[axis]:
        point[axis] = (point[axis] + rng.integers(1, choices) / choices) % 1
    else:
        whole_numbers = values_of(list(encoding.axes.values())[axis])
        step = max(STEP, 1 / len(whole_numbers) if whole_numbers else 0)  # far enough to reach the next
        point[axis] = np.clip(point[axis] + rng.normal(0, step), 0, 1)
    return point
