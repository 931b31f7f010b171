"""Regularised evolution (Real et al., 2019): mutate a small tournament's winner, and retire the oldest."""

from collections import deque
from typing import Any

import numpy as np
from ConfigSpace import CategoricalHyperparameter, ConfigurationSpace

from tithe.search.schedulers.brackets import Bracket
from tithe.search.searchers.proposer import Proposal
from tithe.spec.search import BracketSearch

TOURNAMENT_SHARE = 0.25
STEP = 0.15  # of a range, as a standard deviation


class EvolutionProposer:
    def __init__(self, space: ConfigurationSpace, search: BracketSearch, seed: int) -> None:
        self._space = space
        self._rng = np.random.default_rng(seed)
        self._population: deque[tuple[float, Proposal]] = deque(maxlen=search.population)

    def propose(self, bracket: Bracket, level: int) -> Proposal:
        size = len(self._population)
        if size != self._population.maxlen:
            return Proposal(dict(self._space.sample_configuration()), "random")
        entrants = self._rng.choice(size, max(2, round(TOURNAMENT_SHARE * size)), replace=False)
        _, parent = min((self._population[index] for index in entrants), key=lambda member: member[0])
        name = list(self._space)[self._rng.integers(len(self._space))]
        return Proposal(parent.point | {name: self._mutated(name, parent.point[name])}, "evolved")

    def observe(self, proposal: Proposal, epochs: int, loss: float) -> None:
        self._population.append((loss, proposal))

    def _mutated(self, name: str, value: Any) -> Any:
        parameter = self._space[name]
        if isinstance(parameter, CategoricalHyperparameter):
            return self._rng.choice([choice for choice in parameter.choices if choice != value])
        step = max(STEP, 1 / parameter.size)  # far enough to reach the next whole number
        return parameter.to_value(np.clip(parameter.to_vector(value) + self._rng.normal(0, step), 0, 1))
