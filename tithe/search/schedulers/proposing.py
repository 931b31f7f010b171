"""What the schedulers that ask a searcher have in common."""

import pkgutil
import sys
from functools import cached_property

from tithe.hyperparameters import Config
from tithe.records.jobs import Job
from tithe.records.trials import FIRST_START_ID
from tithe.search.schedulers.base import Scheduler
from tithe.search.schedulers.brackets import count_configurations
from tithe.search.searchers.base import Request, Searcher, Suggestion
from tithe.search.searchers.by_rank import ByRank
from tithe.search.searchers.earlier import Earlier
from tithe.search.searchers.random import Random
from tithe.search.trials import Trials
from tithe.spec.algorithms import ALGORITHMS
from tithe.spec.plan import Plan
from tithe.spec.search import BracketSearch, ConfigSearch

SEARCHER_ATTEMPTS = 10
RANDOM_ATTEMPTS = 20_000  # after which a repeat will do
REFUSALS = 200  # after which a search gives up
REFUSALS_A_TRIAL = 20  # more, for each configuration that it trained


class ProposingScheduler(Scheduler):
    """Trains the user's starting configurations, and those that the algorithm's searcher proposes."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        assert isinstance(plan.search, BracketSearch)
        self._search = plan.search
        self._starts = plan.search.start if isinstance(plan.search, ConfigSearch) else []
        # Every cell space is larger than the largest budget.
        self._room = (
            count_configurations(plan.search) if isinstance(plan.search, ConfigSearch) else sys.maxsize
        )

    def _feasible_room(self, trials: Trials) -> int:
        """How many configurations the search can come to train, at most."""
        accepted = trials.next_config_id - (refused := len(trials.refused))
        return accepted if refused >= REFUSALS + REFUSALS_A_TRIAL * accepted else self._room - refused

    def _has_untried(self, trials: Trials) -> bool:
        return trials.next_config_id - len(trials.refused) < self._feasible_room(trials)

    def _start_job(self, trials: Trials, number: int) -> Job:
        epochs = self._search.max_epochs
        return Job(
            len(trials), "search", FIRST_START_ID + number, self._starts[number], "start", epochs, epochs
        )

    def _proposal(self, trials: Trials, request: Request) -> Suggestion:
        """An open configuration that is allowed; a random one, if the searcher only repeats itself."""
        attempts, is_open = 0, request.is_open
        if trials.refused:
            request = request._replace(
                is_open=lambda config: is_open(config) and trials.config_id(config) not in trials.refused
            )
        begins = request.confirming is None and trials.next_config_id < len(self._winners)
        if begins and (config := next(filter(request.is_open, self._winners), None)):
            return Suggestion(config, "earlier")
        while True:
            attempts += 1
            searcher = self._searcher if attempts <= SEARCHER_ATTEMPTS else self._random
            suggestion = searcher.suggest(trials, request)
            new = attempts > RANDOM_ATTEMPTS or request.is_open(suggestion.config)
            if new and searcher.encoding.allows(suggestion.config):
                return suggestion

    @cached_property
    def _winners(self) -> list[Config]:
        return Earlier(self.plan, self._random.encoding).winners

    @cached_property
    def _random(self) -> Searcher:
        return Random(self.plan)

    @cached_property
    def _searcher(self) -> Searcher:
        if not self._random.encoding.axes:
            return self._random
        name = ALGORITHMS[self._search.algorithm].searcher
        kind: type[Searcher] = pkgutil.resolve_name(f"tithe.search.searchers.{name}")
        plain = kind.reads_all_metrics or not (self.plan.objectives or self.plan.constraints)
        return kind(self.plan) if plain else ByRank(self.plan, kind)
