"""BOHB's density model, from hpbandster."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
from ConfigSpace import ConfigurationSpace
from hpbandster.optimizers.config_generators.bohb import BOHB

from tithe.search.schedulers.brackets import Bracket
from tithe.search.searchers.proposer import Proposal
from tithe.spec.search import BracketSearch

# With hpbandster's own 0.001 and 64, the model collapses onto its first good points and stalls there.
LEAST_BANDWIDTH = 0.05
CANDIDATES = 24


class BohbProposer:
    def __init__(self, space: ConfigurationSpace, search: BracketSearch, seed: int) -> None:
        self._random_state = np.random.RandomState(seed).get_state()
        with self._isolated():
            self._model = BOHB(space, min_bandwidth=LEAST_BANDWIDTH, num_samples=CANDIDATES)
        # It dumps both data sets whenever the bad trials all share a category, and then carries on soundly.
        self._model.logger.setLevel("ERROR")

    def propose(self, bracket: Bracket, level: int) -> Proposal:
        with self._isolated():
            point, details = self._model.get_config(bracket.rungs[level].epochs)
        return Proposal(point, "model" if details["model_based_pick"] else "random")

    def observe(self, proposal: Proposal, epochs: int, loss: float) -> None:
        job = SimpleNamespace(
            kwargs={"budget": epochs, "config": proposal.point}, result={"loss": loss}, exception=None
        )
        with self._isolated():
            self._model.new_result(job)

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        """hpbandster draws from NumPy's global generator, and uses calls that ConfigSpace has deprecated."""
        outer_state = np.random.get_state()
        np.random.set_state(self._random_state)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            self._random_state = np.random.get_state()
            np.random.set_state(outer_state)
