"""BOHB's density model, from hpbandster."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
from ConfigSpace import Categorical, ConfigurationSpace, Float
from hpbandster.optimizers.config_generators.bohb import BOHB

from tithe.records.trials import Trial
from tithe.search.ranking import search_loss
from tithe.search.searchers.base import Request, Searcher, Suggestion, results
from tithe.spec.plan import Plan

# With hpbandster's own 0.001 and 64, the model collapses onto its first good points and stalls there.
LEAST_BANDWIDTH = 0.05
CANDIDATES = 24
RANDOM_SHARE = 1 / 3


class Bohb(Searcher):
    """Fits good and bad densities to the longest rung that has enough results, for each suggestion."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._names = [f"{axis:04}" for axis in range(len(self.encoding.axes))]  # ConfigSpace sorts by name
        self._space = ConfigurationSpace()
        for name, choices in zip(self._names, self.encoding.choices, strict=True):
            self._space.add(Categorical(name, range(choices)) if choices else Float(name, (0.0, 1.0)))

    def suggest(self, trials: Sequence[Trial], request: Request) -> Suggestion:
        ended, choices = results(trials), self.encoding.choices
        fewest = 2 * (len(choices) + 1)  # each density needs more points than it has dimensions
        rungs = [
            epochs for epochs, count in Counter(each.length for each in ended).items() if count >= fewest
        ]
        if not rungs or request.rng.random() < RANDOM_SHARE:
            return self.at_random(request.rng)
        longest = max(rungs)
        with self._seeded(int(request.rng.integers(2**32))):
            values, details = self._fitted([each for each in ended if each.length == longest]).get_config(0)
        point = np.array([values[name] for name in self._names], float)
        point = np.where(choices, (point + 0.5) / np.maximum(choices, 1), point)
        return Suggestion(self.encoding.decode(point), "model" if details["model_based_pick"] else "random")

    def _fitted(self, trials: list[Trial]) -> BOHB:
        choices, points = self.encoding.choices, np.array([self.point(trial) for trial in trials])
        *vectors, last = np.where(choices, np.floor(points * choices), points.clip(0, 1))
        *losses, loss = (search_loss(trial, self.plan) for trial in trials)
        model = BOHB(self._space, min_bandwidth=LEAST_BANDWIDTH, num_samples=CANDIDATES, random_fraction=0)
        # It dumps both data sets whenever the bad trials all share a category, and then carries on soundly.
        model.logger.setLevel("ERROR")
        model.configs[0], model.losses[0] = vectors, losses  # telling each would refit it each time
        config = {
            name: int(value) if count else value
            for name, value, count in zip(self._names, last, choices, strict=True)
        }
        model.new_result(
            SimpleNamespace(kwargs={"budget": 0, "config": config}, result={"loss": loss}, exception=None)
        )
        return model

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        """hpbandster draws from NumPy's global generator, and uses calls that ConfigSpace has deprecated."""
        outer_state = np.random.get_state()
        np.random.seed(seed)
        self._space.seed(seed)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            np.random.set_state(outer_state)
