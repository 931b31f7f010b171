"""`search.algorithm: auto`: many very short runs and a few longer ones, each with its own whole schedule."""

import math
from collections.abc import Iterator
from dataclasses import replace

from tithe.hyperparameters import Config
from tithe.records.jobs import Job
from tithe.records.trials import Trial
from tithe.search.ranking import best_first, search_loss
from tithe.search.schedulers.brackets import Bracket, Rung
from tithe.search.schedulers.proposing import ProposingScheduler
from tithe.search.schedulers.run_lengths import RunLengths
from tithe.search.searchers.base import Request
from tithe.search.trials import Trials
from tithe.seeding import stream
from tithe.spec.final import auto_finalists
from tithe.spec.plan import Plan

FEWEST_FOR_TWO_RUNGS = 8
ENDED_SHARE = 0.85  # of a rung, after which the next may begin


class ShortRuns(ProposingScheduler):
    """Explores with a rung of very short runs. A rung of longer ones then holds the finalists.

    Each rung is a bracket of its own, and an extension adds two more.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._lengths = RunLengths(plan)

    def next_job(self, trials: Trials) -> Job | None:
        first = _first_result(trials)
        rungs, started = self._rungs(first, trials), len(trials.group("search"))
        if started < len(self._starts):
            job, rung = self._start_job(trials, started), rungs[-1]
        elif (number := self._open_rung(trials, rungs)) is None:
            return None
        else:
            job, rung = self._run(trials, rungs, number), rungs[number]
        # A loop that never asks for its length has a schedule of its own, which a short run cuts off.
        whole = self._search.max_epochs if first and not first.reads_length else rung.epochs
        return replace(job, epochs=rung.epochs, max_epochs=whole, fraction=rung.fraction)

    def brackets(self, trials: Trials) -> list[Bracket]:
        rungs = self._rungs(_first_result(trials), trials)
        return [
            Bracket((each,)) for each in (replace(rungs[-1], size=len(self._starts)), *rungs) if each.size
        ]

    def _open_rung(self, trials: Trials, rungs: list[Rung]) -> int | None:
        """The number of the rung that has a place for a run now."""
        awaited = 1 if self._room <= self._search.trials else ENDED_SHARE
        for number, rung in enumerate(rungs):
            own = trials.group("search", number)
            if len(own) < rung.size:
                return number
            if own.ended < awaited * len(own):
                return None
        return None

    def _run(self, trials: Trials, rungs: list[Rung], number: int) -> Job:
        """A job for the searcher's proposal or, where nothing is left to propose, for the best so far."""
        rung, groups = rungs[number], [trials.group("search", index) for index in range(len(rungs))]
        taken = [
            own.config_ids for own, each in zip(groups, rungs, strict=True) if each.length >= rung.length
        ]

        def is_open(config: Config) -> bool:
            config_id = trials.config_id(config)
            return not any(config_id in each for each in taken)

        rng = stream(self.plan.seed, "suggestion", len(trials))
        request = Request(Bracket((rung,)), 0, rng, is_open, confirming=number if number % 2 else None)
        spent = [] if self._has_untried(trials) else list(zip(groups, rungs, strict=True))
        shorter = [trial for own, each in spent if each.length < rung.length for trial in own]
        ranked = best_first(shorter, self.plan, search_loss) + shorter
        if leader := next((trial for trial in ranked if is_open(trial.config)), None):
            config, origin = leader.config, leader.origin
        else:
            config, origin = self._proposal(trials, request)
        config_id = trials.next_config_id if (known := trials.config_id(config)) is None else known
        return Job(len(trials), "search", config_id, config, origin, rung.epochs, rung.epochs, bracket=number)

    def _rungs(self, first: Trial | None, trials: Trials) -> list[Rung]:
        rungs, room = list[Rung](), self._feasible_room(trials)
        for level, size in self._sizes():
            rung = self._lengths.rung(level, first)
            left = room - sum(each.size for each in rungs if each.length >= rung.length)
            rungs.append(replace(rung, size=max(min(size, left), 0)))
        return rungs

    def _sizes(self) -> Iterator[tuple[int, int]]:
        """Each rung's level and its number of runs."""
        added = [each.trials for each in self.plan.extensions]
        for number, trials in enumerate((self._search.trials - sum(added), *added)):
            longer = max(
                auto_finalists(trials) + 1, self.plan.final.places * (1 + bool(self.plan.objectives))
            )
            if not number and self._room <= trials:  # all are tried, and the better ones again for longer
                yield from ((0, self._room), (1, math.ceil(self._room / self._search.eta)))
            elif trials < max(FEWEST_FOR_TWO_RUNGS, 2 * longer):
                yield from ((1, trials), (1, 0))
            else:
                yield from ((0, trials - longer), (1, longer))


def _first_result(trials: Trials) -> Trial | None:
    return next((trial for trial in trials if trial.succeeded), None)
