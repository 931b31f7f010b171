"""Bayesian optimisation that is of use after ten results, on scikit-learn's Gaussian process."""

import math
from collections.abc import Sequence

import numpy as np

from tithe.records.trials import Trial
from tithe.search.ranking import search_loss
from tithe.search.searchers.base import Request, Searcher, Suggestion, results
from tithe.search.searchers.encoding import Point
from tithe.search.searchers.length_shift import LengthShift
from tithe.search.searchers.surrogate import Surrogate
from tithe.seeding import stream
from tithe.spec.plan import Plan
from tithe.spec.space import values_of

MOST_FIRST_POINTS = 8
FEWEST_RESULTS = 3
CANDIDATES = 256  # of each kind: anywhere, and near the leaders
LEADERS = 3
STEPS = (0.03, 0.1, 0.25)  # from a leader, as shares of an axis
CANDIDATES_OFFERED = 50
PLAIN_FINALISTS = 2
FINALISTS_APART = 0.06  # as a share of an axis


class GaussianProcess(Searcher):
    """Tries the space's centre and a Latin hypercube, and then maximises the expected improvement.

    Runs of all lengths share one model, in which each stands for the full-length setting that it speaks for.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._shift = LengthShift(self.encoding.axes, plan.search.max_epochs)  # type: ignore[union-attr]
        self._surrogate = Surrogate(self.encoding)
        self._counts = np.array([len(values_of(each) or ()) for each in self.encoding.axes.values()])
        self._first = self._first_points()

    def suggest(self, trials: Sequence[Trial], request: Request) -> Suggestion:
        begun, ended = [each for each in trials if each.bracket is not None], results(trials)
        if len(begun) < len(self._first) and not request.last:
            config = self.encoding.decode(self._first[len(begun)])
            if request.is_open(config) and self.encoding.allows(config):
                return Suggestion(config, "random" if begun else "centre")
        if sum(each.succeeded for each in ended) >= (1 if request.last else FEWEST_RESULTS):
            for point in self._ranked(ended, [each for each in begun if not each.ended], request):
                if request.is_open(config := self.encoding.decode(point)) and self.encoding.allows(config):
                    return Suggestion(config, "model")
        return self.at_random(request.rng)

    def _first_points(self) -> Point:
        axes, rng = len(self.encoding.axes), stream(self.plan.seed, "first points")
        count = min(axes + 1, MOST_FIRST_POINTS)
        strata = np.array([rng.permutation(count) for _ in range(axes)]).T
        return np.vstack([np.full(axes, 0.5), (strata + rng.random(strata.shape)) / count])

    def _ranked(self, ended: list[Trial], running: list[Trial], request: Request) -> Point:
        """The most promising points to run, best first."""
        points, shares = self._as_full_length(ended)
        gaps = _gaps(np.array([search_loss(each, self.plan) for each in ended]), shares)
        fitted, rng = self._surrogate.fit(points, shares, gaps), request.rng
        share = min(request.bracket.rungs[request.level].length / self.search.max_epochs, 1)
        usual = float(np.median(shares)) if request.last else share
        known, shift = fitted.mean(points, usual), self._shift.at(usual)
        leaders = points[np.argsort(known, kind="stable")[:LEADERS]]
        candidates = self._snapped(self._candidates(leaders + shift, rng))
        if not request.last:
            pending = self._as_full_length(running)
            costs = -fitted.improvement(candidates - shift, share, known.min(), *pending)
            return _cheapest(candidates, costs)
        # These may be trained in full as they are, so they take the values that suit that length.
        candidates = self._snapped(candidates - shift)
        costs = fitted.mean(candidates, usual) + (1 - usual) * (candidates - 0.5) ** 2 @ self._shift.pulls
        rivals = [self.point(each) for each in ended + running if self._share(each) >= share > usual]
        if len(rivals) < PLAIN_FINALISTS:
            for rival in rivals:
                costs += np.linalg.norm(candidates - rival, axis=1) < FINALISTS_APART
            return _cheapest(candidates, costs)
        # Further finalists spread over what only a full training can judge, such as more dropout.
        steps = rng.normal(size=len(shift)) * self._shift.doubts
        steps = np.where(shift < 0, np.abs(steps), steps)
        return np.asarray(np.clip(_cheapest(candidates, costs) + steps, 0, 1))

    def _share(self, trial: Trial) -> float:
        return min(trial.length / self.search.max_epochs, 1)

    def _as_full_length(self, trials: list[Trial]) -> tuple[Point, Point]:
        shares = np.array([self._share(each) for each in trials])
        points = np.array([self.point(each) for each in trials]).reshape(len(trials), len(self._counts))
        return points - self._shift.at(shares[:, None]), shares

    def _candidates(self, leaders: Point, rng: np.random.Generator) -> Point:
        shape = CANDIDATES, leaders.shape[1]
        moved = rng.random(shape) < max(3 / shape[1], 0.2)  # in many dimensions, a few at a time
        steps = rng.normal(size=shape) * rng.choice(STEPS, (CANDIDATES, 1))
        steps = np.where(self._counts, rng.normal(size=shape) / np.clip(self._counts, 1, 10), steps)
        return np.vstack([rng.random(shape), rng.choice(leaders, CANDIDATES) + moved * steps])

    def _snapped(self, points: Point) -> Point:
        """Points inside the space, with each choice in the middle of its interval, and without copies."""
        points, choices = points.clip(0, math.nextafter(1, 0)), self.encoding.choices
        snapped = np.where(choices, (np.floor(points * choices) + 0.5) / np.maximum(choices, 1), points)
        return np.asarray(np.unique(snapped, axis=0))


def _cheapest(candidates: Point, costs: Point) -> Point:
    return np.asarray(candidates[np.argsort(costs, kind="stable")[:CANDIDATES_OFFERED]])


def _gaps(losses: Point, shares: Point) -> Point:
    """How far each loss is behind the best of its length, on a scale that a divergence does not swamp."""
    gaps = np.full(len(losses), np.inf)
    for share in np.unique(shares[np.isfinite(losses)]):
        gaps[shares == share] = losses[shares == share] - losses[shares == share].min()
    positive = gaps[np.isfinite(gaps) & (gaps > 0)]
    typical = np.median(positive) if len(positive) else 1
    worst = 2 * min(positive.max(initial=typical), 30 * typical)
    scaled: Point = np.log1p(np.minimum(gaps, worst) / typical)
    return scaled
