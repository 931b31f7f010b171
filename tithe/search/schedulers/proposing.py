"""What the schedulers that ask a searcher have in common."""

import pkgutil
from functools import cached_property

from tithe.records.jobs import Job
from tithe.search.schedulers.base import Scheduler
from tithe.search.searchers.base import Request, Searcher, Suggestion
from tithe.search.searchers.random import Random
from tithe.search.trials import Trials
from tithe.spec.algorithms import ALGORITHMS
from tithe.spec.plan import Plan
from tithe.spec.search import MAX_TRIALS, BracketSearch, ConfigSearch

FIRST_START_ID = 10 * MAX_TRIALS  # clear of the searcher's own
SEARCHER_ATTEMPTS = 10
RANDOM_ATTEMPTS = 20_000  # after which a repeat will do


class ProposingScheduler(Scheduler):
    """Trains the user's starting configurations, and those that the algorithm's searcher proposes."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        assert isinstance(plan.search, BracketSearch)
        self._search = plan.search
        self._starts = plan.search.start if isinstance(plan.search, ConfigSearch) else []

    def _start_job(self, trials: Trials, number: int) -> Job:
        epochs = self._search.max_epochs
        return Job(
            len(trials), "search", FIRST_START_ID + number, self._starts[number], "start", epochs, epochs
        )

    def _proposal(self, trials: Trials, request: Request) -> Suggestion:
        """An open configuration that is allowed; a random one, if the searcher only repeats itself."""
        attempts = 0
        while True:
            attempts += 1
            searcher = self._searcher if attempts <= SEARCHER_ATTEMPTS else self._random
            suggestion = searcher.suggest(trials, request)
            new = attempts > RANDOM_ATTEMPTS or request.is_open(suggestion.config)
            if new and searcher.encoding.allows(suggestion.config):
                return suggestion

    @cached_property
    def _random(self) -> Searcher:
        return Random(self.plan)

    @cached_property
    def _searcher(self) -> Searcher:
        if not self._random.encoding.axes:
            return self._random
        name = ALGORITHMS[self._search.algorithm].searcher
        searcher: Searcher = pkgutil.resolve_name(f"tithe.search.searchers.{name}")(self.plan)
        return searcher
