"""What a run at a point is worth, given the results: for one objective or several, and under constraints."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tithe.records.trials import Trial
from tithe.search.feasibility import is_infeasible, settled_constraints
from tithe.search.pareto import Table
from tithe.search.ranking import criteria, loss_table, scaled, search_loss
from tithe.search.searchers.earlier import Earlier
from tithe.search.searchers.encoding import Point
from tithe.search.searchers.history import comparable
from tithe.search.searchers.length_shift import LengthShift
from tithe.search.searchers.surrogate import Fitted, Posterior, Surrogate, no_trend, standard_gaps
from tithe.spec import StudySpec
from tithe.spec.objectives import FOOTPRINT

BUDGETS = 32  # on the other criteria, over which an improvement is averaged
BUDGET_MARGIN = 0.2  # of their range, past the worst point
FEWEST_MEASURED = 2


class Beliefs:
    """A Gaussian process for each criterion, and for each constraint that these trials can be judged by.

    Attributes:
        score: Of the first criterion that training decides. None if no trial has succeeded.
        points: Of the results that it was fitted to.
        known: Its means there.
        share: Theirs, of a full training.
        is_foretold: Whether earlier studies agree with them, and so shape `score`.
    """

    def __init__(
        self,
        spec: StudySpec,
        surrogate: Surrogate,
        points_of: Callable[[Sequence[Trial]], Point],
        earlier: Earlier,
        shift: LengthShift,
        ended: list[Trial],
    ) -> None:
        self.ended, self._spec, self.is_foretold = ended, spec, False
        compared = comparable([trial for trial in ended if not trial.refused])
        scored = [trial for trial in compared if trial.succeeded]
        self.points, self.score = points_of(compared), None
        self._feasible = np.array(
            [each.succeeded and not is_infeasible(each, spec) for each in compared], bool
        )
        self._bounds = settled_constraints((scored or ended)[-1], spec)
        self._metrics: dict[str, Fitted] = {}
        for name in {*self._bounds, *(name for name in spec.objectives if name in FOOTPRINT)}:
            measured = [each for each in (ended if name in FOOTPRINT else scored) if name in each.metrics]
            if len(measured) >= FEWEST_MEASURED:
                values = np.array([scaled(name, trial.metrics[name]) for trial in measured])
                self._metrics[name] = surrogate.fit(points_of(measured), values)
        self._others: dict[str, Callable[[Point], Point]] = {}
        if not scored:
            return
        self.share = shift.share_of(scored[0].length)
        names = sorted(criteria(spec), key=lambda name: (name in FOOTPRINT, name != spec.objective))
        goals = spec.objectives or [spec.objective]
        for name, losses in zip(names, loss_table(compared, spec, names, search_loss).T, strict=True):
            # A bound needs no column while every run meets it, nor once runs can be judged by it.
            needed = name in goals or (name not in self._bounds and losses[np.isfinite(losses)].any())
            if not needed or np.isinf(losses).all():
                continue
            if not self.score:
                gaps = standard_gaps(losses)
                self.is_foretold = (trend := earlier.trend(self.points, gaps)) is not no_trend
                self.score = surrogate.fit(
                    self.points, gaps, trend if self.is_foretold else shift.trend(self.share)
                )
                self.known = self.score.mean(self.points)
            elif name in FOOTPRINT and name in self._metrics:
                self._others[name] = _signed(self._metrics[name], spec.objectives[name])
            else:
                self._others[name] = surrogate.fit(self.points, standard_gaps(losses)).mean

    def others(self, points: Point) -> Table:
        """The expected losses on the other criteria, with a row for each point."""
        return np.array([mean(points) for mean in self._others.values()]).reshape(-1, len(points)).T

    def shortfall(self, points: Point) -> Point:
        """How far short runs at these points should be from the bounds on other scores, in deviations."""
        bounded = [name in self._spec.constraints and name not in FOOTPRINT for name in self._others]
        return np.asarray(self.others(points)[:, bounded].sum(axis=1))

    def chances(self, points: Point) -> Point:
        """The probability that each point meets the constraints."""
        from scipy.special import ndtr

        chances = np.ones(len(points))
        for name in sorted(self._bounds.keys() & self._metrics.keys()):
            posterior, bounds = Posterior(self._metrics[name], points), self._bounds[name]
            for bound, sign in ((bounds.min, -1), (bounds.max, 1)):
                if bound is not None:
                    chances *= ndtr(sign * (scaled(name, bound) - posterior.mean) / posterior.deviation)
        return chances

    def leaders(self, count: int, rng: np.random.Generator) -> Point:
        """The points of the best results; with several criteria, of those on the front."""
        order = np.lexsort((self.known, ~self._feasible))
        if not self._others:
            return np.asarray(self.points[order[:count]])
        fits = Budgets(self.others(self.points)[order], rng).fits
        return np.asarray(self.points[order[np.unique(fits.argmax(axis=0))]])

    def picks(self, candidates: Point, running: Point, rng: np.random.Generator) -> Iterator[Point]:
        """Candidates by their expected improvement, if those before them and those running give their means.

        With several criteria, that is the improvement in hypervolume.
        """
        from scipy.special import ndtr

        assert self.score
        points = np.vstack([candidates, running, self.points[self._feasible]])
        posterior, chances = Posterior(self.score, points), self.chances(points)
        count, pending = len(candidates), len(candidates) + len(running)
        budgets = Budgets(self.others(points), rng, self.reference, chances)
        budgets.reach(slice(pending, None), posterior.mean)
        weights, taken = chances[:count].copy(), list(range(count, pending))
        for _ in range(count):
            for index in taken:
                posterior.expect(index)
                if chances[index] > 0.5:
                    budgets.reach(slice(index, index + 1), posterior.mean)
            deviation = posterior.deviation[:count, None]
            gain = (budgets.best - posterior.mean[:count, None]) / deviation
            expected = deviation * (gain * ndtr(gain) + np.exp(-(gain**2) / 2) / math.sqrt(2 * math.pi))
            worth = ((expected * budgets.fits[:count]).mean(axis=1) + 1e-12) * weights
            taken = [int(worth.argmax())]
            weights[taken] = -1
            yield candidates[taken[0]]

    @property
    def reference(self) -> float:
        """The score that counts as no gain: the worst so far."""
        return float((self.known[self._feasible] if self._feasible.any() else self.known).max())


class Budgets:
    """Limits on the other criteria, spread over their ranges. With no others, there is just one.

    A front's hypervolume is the mean, over the budgets, of the best score within each.

    Attributes:
        fits: Whether each point keeps to each budget.
        best: The best score that has been reached under each.
    """

    def __init__(
        self, others: Table, rng: np.random.Generator, reference: float = 0, chances: Point | None = None
    ) -> None:
        likely = others if chances is None else others[chances >= chances.max() / 2]
        steps = (1 + BUDGET_MARGIN) * np.arange(1, BUDGETS + 1) / BUDGETS
        self.fits = np.ones((len(others), BUDGETS if others.size else 1), bool)
        for losses, low, high in zip(others.T, likely.min(axis=0), likely.max(axis=0), strict=True):
            limits = low + (high - low) * np.append(rng.permutation(steps[:-1]), steps[-1])
            self.fits &= losses[:, None] <= limits
        self.best = np.full(self.fits.shape[1], reference)

    def reach(self, rows: slice, scores: Point) -> None:
        """Take these points to have their scores."""
        reached = np.where(self.fits[rows], scores[rows, None], np.inf)
        self.best = np.minimum(self.best, reached.min(axis=0, initial=np.inf))

    def gains(self, scores: Point) -> Point:
        """What each point would add with this score."""
        return np.asarray((np.maximum(self.best - scores[:, None], 0) * self.fits).mean(axis=1))


def _signed(fitted: Fitted, direction: str) -> Callable[[Point], Point]:
    return fitted.mean if direction == "min" else lambda points: -fitted.mean(points)
