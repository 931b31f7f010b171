"""The interface that proposes configurations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tithe.hyperparameters import Config
from tithe.records.trials import Trial
from tithe.search.schedulers.brackets import Bracket
from tithe.search.searchers.encoding import Encoding, Point
from tithe.seeding import stream
from tithe.spec.plan import Plan
from tithe.spec.search import CellSearch, ConfigSearch


class Request(NamedTuple):
    """The rung that a configuration is wanted for, and the only randomness that its searcher may use."""

    bracket: Bracket
    level: int
    rng: np.random.Generator
    is_open: Callable[[Config], bool] = lambda _: True  # false for those that have been tried
    confirming: int | None = None  # the bracket's number, if it is one that the finalists come from


class Suggestion(NamedTuple):
    """A configuration, and how it was found: earlier, centre, random, model or evolved."""

    config: Config
    origin: str


class Searcher(ABC):
    """Proposes configurations. Each depends on the plan, the given trials and the request alone."""

    reads_all_metrics = (
        False  # or else `ByRank` turns several objectives and constraints into one loss for it
    )

    def __init__(self, plan: Plan) -> None:
        assert isinstance(plan.search, ConfigSearch | CellSearch)
        self.plan = plan
        self.search = plan.search
        self.encoding = Encoding(plan.search)
        self._points: dict[int, tuple[Config, Point]] = {}  # a cache

    @abstractmethod
    def suggest(self, trials: Sequence[Trial], request: Request) -> Suggestion:
        """Propose a configuration. The scheduler asks again if it has been tried."""

    def at_random(self, rng: np.random.Generator) -> Suggestion:
        """Draw a configuration evenly from the space."""
        return Suggestion(self.encoding.decode(rng.random(len(self.encoding.axes))), "random")

    def point(self, trial: Trial) -> Point:
        """Where a trial lies in the unit cube. A parameter that is not active in it gets a random place."""
        config, point = self._points.get(trial.config_id, (None, np.empty(0)))
        if config is not trial.config and config != trial.config:
            point = self.encoding.encode(trial.config)
            if (inactive := np.isnan(point)).any():
                point[inactive] = stream(self.plan.seed, "inactive", trial.config_id).random(inactive.sum())
            self._points[trial.config_id] = trial.config, point
        return point


def results(trials: Sequence[Trial]) -> list[Trial]:
    """The ended trials that a searcher can learn from. The user's starts may lie outside the space."""
    return [trial for trial in trials if trial.bracket is not None and trial.ended]
