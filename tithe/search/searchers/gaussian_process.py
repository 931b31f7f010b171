"""Bayesian optimisation that is of use after ten results, on scikit-learn's Gaussian process."""

import math
from collections import Counter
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
    """Tries the space's centre and a Latin hypercube, and then maximises the expected improvement."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._shift = LengthShift(self.encoding.axes, plan.search.max_epochs)  # type: ignore[union-attr]
        self._surrogate = Surrogate(self.encoding)
        self._counts = np.array([len(values_of(each) or ()) for each in self.encoding.axes.values()])
        self._first = self._first_points()

    def suggest(self, trials: Sequence[Trial], request: Request) -> Suggestion:
        begun, ended = [each for each in trials if each.bracket is not None], results(trials)
        exploring = request.confirming is None
        if exploring and len(begun) < len(self._first):
            config = self.encoding.decode(self._first[len(begun)])
            if request.is_open(config) and self.encoding.allows(config):
                return Suggestion(config, "random" if begun else "centre")
        if sum(each.succeeded for each in ended) >= (FEWEST_RESULTS if exploring else 1):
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
        # Scores compare only at one length.
        length = Counter(each.length for each in ended if each.succeeded).most_common(1)[0][0]
        compared = [each for each in ended if each.length == length or not each.succeeded]
        points, rng = self._points_of(compared), request.rng
        fitted = self._surrogate.fit(
            points, _gaps(np.array([search_loss(each, self.plan) for each in compared]))
        )
        known = fitted.mean(points)
        candidates = self._snapped(self._candidates(points[np.argsort(known, kind="stable")[:LEADERS]], rng))
        if request.confirming is None:
            return _cheapest(
                candidates, -fitted.improvement(candidates, known.min(), self._points_of(running))
            )
        # These may be trained in full as they are, so they take the values that suit that length.
        share = min(length / self.search.max_epochs, 1)
        shift = self._shift.at(share)
        costs = fitted.mean(candidates)
        candidates = (candidates - shift).clip(0, 1)
        costs += (1 - share) * (candidates - 0.5) ** 2 @ self._shift.pulls
        rivals = self._points_of([each for each in ended + running if each.bracket == request.confirming])
        if len(rivals) < PLAIN_FINALISTS:
            for rival in rivals:
                costs += np.linalg.norm(candidates - rival, axis=1) < FINALISTS_APART
            return _cheapest(candidates, costs)
        # Further finalists spread over what only a full training can judge, such as more dropout.
        steps = rng.normal(size=len(shift)) * self._shift.doubts
        steps = np.where(shift < 0, np.abs(steps), steps)
        return np.asarray(np.clip(_cheapest(candidates, costs) + steps, 0, 1))

    def _points_of(self, trials: list[Trial]) -> Point:
        return np.array([self.point(each) for each in trials]).reshape(len(trials), len(self._counts))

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


def _gaps(losses: Point) -> Point:
    """How far each loss is behind the best, on a scale that a divergence does not swamp."""
    gaps = losses - losses.min()
    positive = gaps[np.isfinite(gaps) & (gaps > 0)]
    typical = np.median(positive) if len(positive) else 1
    worst = 2 * min(positive.max(initial=typical), 30 * typical)
    return np.asarray(np.log1p(np.minimum(gaps, worst) / typical))
