"""BANANAS (White et al., 2021): an ensemble of neural predictors picks among mutations of the leaders."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tithe.models import notation
from tithe.models.cell_spaces import CELL_SPACES, NONE, SKIP, Family
from tithe.records.trials import Trial
from tithe.search.ranking import objective_loss
from tithe.search.searchers.base import Request, Searcher, Suggestion, results
from tithe.search.searchers.encoding import Point
from tithe.search.searchers.ensemble import Ensemble, Features
from tithe.search.searchers.evolution import mutated
from tithe.spec.plan import Plan

FIRST_RESULTS = 10
REFIT_EVERY = 5  # results
MOST_RESULTS = 256  # the best half and the latest half of so many
LEADERS, CANDIDATES = 5, 64
LONGEST_PATH = 3  # operations; a longer one is too rare to learn from


class Bananas(Searcher):
    """Begins at random, and then takes the candidate with the best independent Thompson sample."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._fitted: tuple[list[tuple[Any, float]], Ensemble] | None = None  # a cache
        self._features = lru_cache(4096)(self._find_features)

    def suggest(self, trials: Sequence[Trial], request: Request) -> Suggestion:
        ended, rng = results(trials), request.rng
        if len(ended) < FIRST_RESULTS or not any(trial.succeeded for trial in ended):
            return self.at_random(rng)
        leaders = sorted(ended, key=lambda trial: objective_loss(trial, self.plan))[:LEADERS]
        points = [
            mutated(self.point(leaders[place]), self.encoding, rng)
            for place in rng.integers(LEADERS, size=CANDIDATES)
        ]
        predictions = self._ensemble(ended[: len(ended) - len(ended) % REFIT_EVERY]).predict(
            [self._features(*point.tolist()) for point in points]
        )
        for index in np.argsort(rng.normal(predictions.mean(axis=0), predictions.std(axis=0))):
            if request.is_open(config := self.encoding.decode(points[index])) and self.encoding.allows(
                config
            ):
                return Suggestion(config, "model")
        return self.at_random(rng)

    def _ensemble(self, ended: list[Trial]) -> Ensemble:
        known = [(trial.config, objective_loss(trial, self.plan)) for trial in ended]
        if not self._fitted or self._fitted[0] != known:
            losses, half = np.array([loss for _, loss in known]), MOST_RESULTS // 2
            kept = np.union1d(np.argsort(losses, kind="stable")[:half], np.arange(len(ended))[-half:])
            features = [self._features(*self.point(ended[index]).tolist()) for index in kept]
            self._fitted = known, Ensemble(features, _log_ranks(losses[kept]))
        return self._fitted[1]

    def _find_features(self, *point: float) -> Features:
        """A cell's paths; or each active parameter's option, or its place in its range."""
        config = self.encoding.decode(np.array(point))
        if isinstance(self.search.space, str):
            return paths(CELL_SPACES[self.search.space].family, config["architecture"])
        places = zip(self.encoding.encode(config), self.encoding.choices, strict=True)
        return dict(
            ((axis, int(place * options)), 1.0) if options else (axis, 4 * place - 2)
            for axis, (place, options) in enumerate(places)
            if not np.isnan(place)
        )


def _log_ranks(losses: Point) -> Point:
    """They tell the leaders apart, and are finite for a failure."""
    return np.asarray(np.log1p(np.searchsorted(np.sort(losses), losses)))


def paths(family: Family, architecture: str) -> Features:
    """Count the sequences of operations that lead from a cell's inputs to its output.

    A skip adds nothing to a sequence, so cells that compute the same look the same.
    """
    counts: Counter[Hashable] = Counter()
    branches = notation.read(family, architecture)
    inputs = min(edge.target for edge, _ in branches)
    for cell in dict.fromkeys(edge.cell for edge, _ in branches):
        into: dict[int, list[tuple[Any, ...]]] = {node: [(cell, node)] for node in range(inputs)}
        for edge, operation in branches:
            if edge.cell == cell:
                step = () if operation == SKIP else (operation,)
                longer = [path + step for path in into[edge.source] if operation != NONE]
                into.setdefault(edge.target, []).extend(longer)
        for node in range(inputs, len(into)) if family == "darts" else [len(into) - 1]:
            counts.update(path for path in into[node] if len(path) <= 2 + LONGEST_PATH)
    return counts
