"""What the studies of `search.learn_from` say of this one's space."""

from contextlib import suppress
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from tithe.hyperparameters import Config
from tithe.search.searchers.encoding import Encoding, Point
from tithe.search.searchers.surrogate import Surrogate, Trend, no_trend, standard_gaps
from tithe.spec.earlier import EarlierResult, EarlierStudy
from tithe.spec.plan import Plan
from tithe.spec.search import BracketSearch, CellSearch
from tithe.spec.space import Range, as_config, by_name

WINNERS_A_STUDY, TRIALS_A_WINNER = 3, 4
FEWEST_RESULTS = 4
STANDARD_ERRORS = 1.6  # by which a study must agree with the results before it is trusted
LEAST_SPREAD = 0.5  # in an earlier study's deviations


class Earlier:
    """Carries earlier results over by the parameters' names, and trusts each study as far as it agrees."""

    def __init__(self, plan: Plan, encoding: Encoding) -> None:
        self._plan, self._encoding = plan, encoding

    @cached_property
    def winners(self) -> list[Config]:
        """The configurations to try first: the nearest to the earlier studies' best, taking them in turn."""
        search = self._plan.search
        assert isinstance(search, BracketSearch)
        ranked = (self._best_first(study) for study in self._plan.earlier)
        each = 1 if search.algorithm == "auto" else WINNERS_A_STUDY  # whose model finds the rest
        count = min(max(search.trials // TRIALS_A_WINNER, 1), each * len(self._plan.earlier))
        found: list[Config] = []
        for result in filter(None, chain.from_iterable(zip_longest(*ranked))):
            point = self._point(result.config)
            config = self._encoding.decode(np.nan_to_num(point, nan=0.5).clip(0, 1))
            if not np.isnan(point).all() and config not in found and self._encoding.allows(config):
                found.append(config)
            if len(found) == count:
                break
        return found

    def trend(self, points: Point, results: Point) -> Trend:
        """What the earlier studies foretell of standardised results, as far as they have foretold these."""
        agreements = [_agreement(each(points), results) ** 2 for each in self._surfaces]
        if not any(agreements):
            return no_trend

        def blend(points: Point) -> Point:
            return np.asarray(np.average([each(points) for each in self._surfaces], 0, agreements))

        foretold = blend(points)
        slope = _agreement(foretold, results) / max(foretold.std(), LEAST_SPREAD)
        return lambda points: slope * blend(points)

    @cached_property
    def _surfaces(self) -> list[Trend]:
        return [surface for study in self._plan.earlier if (surface := self._surface(study))]

    def _surface(self, study: EarlierStudy) -> Trend | None:
        """A study's results as a function of the axes that it varied."""
        losses = self._losses(study, study.compared)
        if np.isfinite(losses).sum() < FEWEST_RESULTS:
            return None
        points = np.nan_to_num([self._point(each.config) for each in study.compared], nan=0.5)
        if not (varied := np.ptp(points, axis=0) > 0).any():
            return None
        fitted = Surrogate(self._encoding).fit(np.where(varied, points, 0.5), standard_gaps(losses))
        return lambda points: fitted.mean(np.where(varied, points, 0.5))

    def _best_first(self, study: EarlierStudy) -> list[EarlierResult]:
        """Longer runs come first, unless this study's objective ranks the results quite otherwise."""
        losses, own = self._losses(study, study.compared), [each.loss for each in study.compared]
        ranked = [
            study.compared[row] for row in np.argsort(losses, kind="stable") if np.isfinite(losses[row])
        ]
        scored = np.isfinite(losses)
        alike = scored.sum() < 2 or _correlation(losses[scored], np.array(own, float)[scored]) > 0
        return [*study.leaders, *ranked] if alike else ranked

    def _losses(self, study: EarlierStudy, results: list[EarlierResult]) -> Point:
        """By this study's objective if the other measured that, and otherwise by its own."""
        name, sign = self._plan.objective, -1 if self._plan.maximises else 1
        scored = [each for each in results if each.loss is not None]
        if (name, self._plan.maximises) != (study.objective, study.maximises) and all(
            name in each.metrics for each in scored
        ):
            return np.array([np.inf if each.loss is None else sign * each.metrics[name] for each in results])
        return np.array([np.inf if each.loss is None else each.loss for each in results])

    def _point(self, config: Config) -> Point:
        """Where a configuration lies, perhaps past an axis's end. What it does not settle is NaN."""
        axes = self._encoding.axes
        if isinstance(self._plan.search, CellSearch):
            with suppress(KeyError, ValueError, StopIteration):  # it is of another space
                return self._encoding.encode({"architecture": str(config["architecture"])})
            return np.full(len(axes), np.nan)
        values = {name: each for name, each in by_name(dict(axes), config).items() if _fits(axes[name], each)}
        return self._encoding.encode(as_config(dict(axes), values)).clip(-1, 2)


def _fits(parameter: Any, value: Any) -> bool:
    if isinstance(parameter, Range):
        return type(value) in (int, float) and (value > 0 or not parameter.log)
    return bool(parameter.allows(value))


def _correlation(first: Point, second: Point) -> float:
    """Of the ranks, and 0 if either is constant."""
    ranks = [np.unique(each, return_inverse=True)[1] for each in (first, second)]
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1]) if all(each.any() for each in ranks) else 0


def _agreement(foretold: Point, results: Point) -> float:
    """Their correlation, or 0 if chance could well have given it."""
    correlation = _correlation(foretold, results)
    return correlation if correlation * len(results) ** 0.5 >= STANDARD_ERRORS else 0
