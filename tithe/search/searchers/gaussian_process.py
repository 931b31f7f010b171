"""Bayesian optimisation that is of use after ten results, on scikit-learn's Gaussian process."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from tithe.hyperparameters import Config
from tithe.records.trials import Trial
from tithe.search.searchers.acquisition import Beliefs, Budgets
from tithe.search.searchers.base import Request, Searcher, Suggestion
from tithe.search.searchers.earlier import Earlier
from tithe.search.searchers.encoding import Point
from tithe.search.searchers.history import History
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
SHORTFALL_COST = 3  # of a deviation on a bounded score, in deviations of the objective
BATCHES_FROM, LARGEST_BATCH = 32, 128  # in trials


class GaussianProcess(Searcher):
    """Tries the space's centre and a Latin hypercube, and then maximises the expected improvement.

    A large study proposes a batch from each fit, from the results that there are when the batch begins. With
    several workers, a study that resumes within a batch has more of them, and so goes on differently.
    """

    reads_all_metrics = True

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._shift = LengthShift(self.encoding.axes, self.search.max_epochs)
        self._surrogate = Surrogate(self.encoding)
        self._earlier = Earlier(plan, self.encoding)
        self._counts = np.array([len(values_of(each) or ()) for each in self.encoding.axes.values()])
        self._strata = min(len(self._counts) + 1, MOST_FIRST_POINTS)
        # Caches
        self._history = History([], plan)
        self._beliefs: Beliefs | None = None
        self._batch: Iterator[Config] | None = None

    def suggest(self, trials: Sequence[Trial], request: Request) -> Suggestion:
        if request.confirming is not None:
            self._advance(trials, len(trials))
            winner = next(filter(request.is_open, self._earlier.winners[:1]), None)
            if winner and self._is_foretold():  # longer runs than these have chosen it
                return Suggestion(winner, "earlier")
            return self._first_open(self._confirming(request), request, "model") or self.at_random(
                request.rng
            )
        size = self._batch_size(len(trials))
        start = len(trials) - len(trials) % size
        if size == 1 or self._history.trials is not trials or self._history.read != start:
            self._advance(trials, start)
        place = self._history.begun + len(trials) - start - len(self._earlier.winners)
        found = None
        if 0 <= place <= self._strata - len(self._earlier.winners) and not self._is_foretold():
            found = self._first_open([self._spread(place)], request, "random" if place else "centre")
        if not found:
            if not self._batch:
                rng = request.rng if size == 1 else stream(self.plan.seed, "batch", start)
                self._batch = map(self.encoding.decode, self._exploring(rng))
            found = self._from_batch(self._batch, request, len(trials) - start)
        if not found and place > 0:
            found = self._first_open([self._spread(place)], request, "random")
        return found or self.at_random(request.rng)

    def _batch_size(self, trials: int) -> int:
        """A power of two near an eighth of the trials so far, so that a fit misses few of their results."""
        counted = min(trials, self.search.trials // 2)
        return 1 if counted < BATCHES_FROM else min(2 ** (counted.bit_length() - 4), LARGEST_BATCH)

    def _advance(self, trials: Sequence[Trial], count: int) -> None:
        if self._history.trials is not trials or self._history.read > count:
            self._history = History(trials, self.plan)
        self._history.advance(count)
        self._batch = None

    def _is_foretold(self) -> bool:
        """Whether earlier studies agree with the results so far, and so can stand in for the first points."""
        scored = sum(trial.succeeded for trial in self._history.results) if self.plan.earlier else 0
        return scored >= FEWEST_RESULTS and self._fitted().is_foretold

    def _fitted(self) -> Beliefs:
        ended = self._history.refused + self._history.results
        if not self._beliefs or list(map(id, self._beliefs.ended)) != list(map(id, ended)):
            self._beliefs = Beliefs(
                self.plan, self._surrogate, self._points_of, self._earlier, self._shift, ended
            )
        return self._beliefs

    def _first_open(self, points: Iterable[Point], request: Request, origin: str) -> Suggestion | None:
        configs = map(self.encoding.decode, points)
        return next((Suggestion(each, origin) for each in configs if self._may_run(each, request)), None)

    def _may_run(self, config: Config, request: Request) -> bool:
        return request.is_open(config) and self.encoding.allows(config)

    def _spread(self, place: int) -> Point:
        """The centre, and then the points of one Latin hypercube after another."""
        if not place:
            return np.full(len(self._counts), 0.5)
        cube, row = divmod(place - 1, self._strata)
        rng = stream(self.plan.seed, "first points", *([cube] if cube else []))
        strata = np.array([rng.permutation(self._strata) for _ in self._counts]).T
        return np.asarray((strata + rng.random(strata.shape))[row] / self._strata)

    def _from_batch(self, batch: Iterator[Config], request: Request, given: int) -> Suggestion | None:
        """The batch's first open configuration. That stays in it, since the scheduler may not use it."""
        for config in islice(batch, given + CANDIDATES_OFFERED):
            if self._may_run(config, request):
                self._batch = chain([config], batch)
                return Suggestion(config, "model")
        return None

    def _exploring(self, rng: np.random.Generator) -> Iterator[Point]:
        """Points to try, best first. There are none until a few results, or a few refusals, say something."""
        history = self._history
        if sum(trial.succeeded for trial in history.results) >= FEWEST_RESULTS and self._fitted().score:
            beliefs, running = self._fitted(), self._points_of(history.running[-LARGEST_BATCH:])
            yield from beliefs.picks(self._candidates(beliefs, rng), running, rng)
        elif len(history.refused) >= FEWEST_RESULTS:
            candidates = rng.random((2 * CANDIDATES, len(self._counts)))
            yield from _cheapest(
                candidates, -self._fitted().chances(candidates) * rng.random(len(candidates))
            )

    def _confirming(self, request: Request) -> Point:
        """The best guesses for a full training, best first. They take the values that suit that length."""
        history, rng = self._history, request.rng
        if not any(trial.succeeded for trial in history.results) or not (beliefs := self._fitted()).score:
            return np.empty((0, len(self._counts)))
        as_explored = self._candidates(beliefs, rng)
        shift = self._shift.at(beliefs.share, self._parameters_a_row())
        candidates = (as_explored - shift).clip(0, 1)
        pulls = (1 - beliefs.share) * (candidates - 0.5) ** 2 @ self._shift.pulls
        costs, chances = beliefs.score.mean(as_explored) + pulls, beliefs.chances(candidates)
        rivals = self._points_of(
            [each for each in history.results + history.running if each.bracket == request.confirming]
        )
        others = beliefs.others(np.vstack([as_explored, rivals + shift]))
        if others.size and len(rivals):  # they spread along the front
            scores = np.append(costs, beliefs.score.mean(rivals + shift))
            budgets = Budgets(others, rng, beliefs.reference, np.append(chances, np.zeros(len(rivals))))
            budgets.reach(slice(len(costs), None), scores)
            if (gains := budgets.gains(scores)[: len(costs)] * chances).any():
                return _cheapest(candidates, -gains)
        costs += SHORTFALL_COST * beliefs.shortfall(as_explored) - np.log(chances + 1e-300)
        if len(rivals) < PLAIN_FINALISTS:
            for rival in rivals:
                costs += np.linalg.norm(candidates - rival, axis=1) < FINALISTS_APART
            return _cheapest(candidates, costs)
        # Further finalists spread over what only a full training can judge, such as more dropout.
        steps = rng.normal(size=len(shift)) * self._shift.doubts
        steps = np.where(shift < 0, np.abs(steps), steps)
        return np.asarray(np.clip(_cheapest(candidates, costs) + steps, 0, 1))

    def _parameters_a_row(self) -> float:
        """Of the median model so far. It is 0 for a loop of the user's, whose model and rows are unknown."""
        counts = [trial.parameters for trial in self._history.results if trial.parameters]
        return float(np.median(counts)) / rows if counts and (rows := self.plan.training_rows) else 0

    def _points_of(self, trials: Sequence[Trial]) -> Point:
        return np.array([self.point(each) for each in trials]).reshape(len(trials), len(self._counts))

    def _candidates(self, beliefs: Beliefs, rng: np.random.Generator) -> Point:
        """Points inside the space, with each choice in the middle of its interval, and without copies."""
        leaders, choices = beliefs.leaders(LEADERS, rng), self.encoding.choices
        shape = CANDIDATES, leaders.shape[1]
        moved = rng.random(shape) < max(3 / shape[1], 0.2)  # in many dimensions, a few at a time
        steps = rng.normal(size=shape) * rng.choice(STEPS, (CANDIDATES, 1))
        steps = np.where(self._counts, rng.normal(size=shape) / np.clip(self._counts, 1, 10), steps)
        points = np.vstack([rng.random(shape), rng.choice(leaders, CANDIDATES) + moved * steps])
        points = points.clip(0, math.nextafter(1, 0))
        snapped = np.where(choices, (np.floor(points * choices) + 0.5) / np.maximum(choices, 1), points)
        return np.asarray(np.unique(snapped, axis=0))


def _cheapest(candidates: Point, costs: Point) -> Point:
    return np.asarray(candidates[np.argsort(costs, kind="stable")[:CANDIDATES_OFFERED]])
