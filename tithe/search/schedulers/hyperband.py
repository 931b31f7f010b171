"""Successive halving over planned brackets, after the user's starting configurations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tithe.records.jobs import Job
from tithe.records.trials import Trial
from tithe.search.ranking import best_first, search_loss
from tithe.search.schedulers.brackets import Bracket, Rung, plan_brackets
from tithe.search.schedulers.proposing import ProposingScheduler
from tithe.search.searchers.base import Request
from tithe.search.trials import Group, Trials
from tithe.seeding import stream
from tithe.spec.plan import Plan


class _Opening(NamedTuple):
    """A place in a rung, for a promoted trial or else for a new configuration."""

    level: int
    promoted: Trial | None = None


@dataclass
class _Standing:
    """What follows from one bracket's trials."""

    trials: Group
    state: tuple[int, bool]  # its changes, and whether any configuration was left
    due: _Opening | None = None
    early: _Opening | None = None  # while a lower rung lacks results
    promotable: list[Trial] = field(default_factory=list)


class Hyperband(ProposingScheduler):
    """Fills the earliest bracket first.

    A worker that would otherwise idle takes a trial that leads its unfinished rung. Whichever overtakes that
    one is promoted too, so an early promotion never takes a better trial's place.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._brackets = plan_brackets(self._search, [each.trials for each in plan.extensions])
        self._standings: dict[int, _Standing] = {}  # a cache

    def next_job(self, trials: Trials) -> Job | None:
        if (started := len(trials.group("search"))) < len(self._starts):
            return self._start_job(trials, started)
        early = None
        for number in range(len(self._brackets)):
            standing = self._standing(trials, number)
            if standing.due:
                return self._job(trials, number, standing.due)
            if standing.early and not early:
                early = number, standing.early
        return self._job(trials, *early) if early else None

    def brackets(self, trials: Trials) -> list[Bracket]:
        starts = [Bracket((Rung(self._search.max_epochs, len(self._starts)),))] if self._starts else []
        scored = [trial for trial in trials if trial.succeeded]
        if not scored or not all(trial.stopped_itself for trial in scored):
            return starts + self._brackets
        return starts + [
            replace(each, rungs=each.rungs[:1]) if each.promotes else each for each in self._brackets
        ]

    def needed(self, trials: Trials) -> list[Trial]:
        standings = (self._standing(trials, number) for number in range(len(self._brackets)))
        return [trial for standing in standings for trial in standing.promotable]

    def _standing(self, trials: Trials, number: int) -> _Standing:
        own, cached = trials.group("search", number), self._standings.get(number)
        state = own.changes, self._has_untried(trials)
        if cached is None or cached.trials is not own or cached.state != state:
            cached = self._standings[number] = self._assess(self._brackets[number], _Standing(own, state))
        return cached

    def _assess(self, bracket: Bracket, standing: _Standing) -> _Standing:
        trials, (_, has_untried) = standing.trials, standing.state
        settled = True  # whether the rungs so far have all their results
        below: list[Trial] = []
        for level, rung in enumerate(bracket.rungs):
            own = [trial for trial in trials if trial.epochs == rung.epochs]
            if level and bracket.promotes:
                leaders = self._ranked(below)[: rung.size]
                begun = {trial.config_id for trial in own} | {
                    each.config_id for each in below if each.stopped_itself
                }
                standing.promotable += [trial for trial in leaders if trial.config_id not in begun]
                ended = sum(trial.ended for trial in below) / bracket.rungs[level - 1].size
                places = rung.size if settled else int(ended * rung.size + 0.5)
                waiting = (trial for trial in leaders[:places] if trial.config_id not in begun)
                opening = next((_Opening(level, trial) for trial in waiting), None)
            else:
                opening = _Opening(level) if len(own) < rung.size and has_untried else None
            if settled:
                standing.due = opening
            else:
                standing.early = standing.early or opening
            settled, below = settled and not opening and all(trial.ended for trial in own), own
        return standing

    def _ranked(self, trials: Sequence[Trial]) -> list[Trial]:
        ranked = best_first(sorted(trials, key=lambda trial: trial.config_id), self.plan, search_loss)
        return [trial for trial in ranked if search_loss(trial, self.plan) < math.inf]

    def _job(self, trials: Trials, number: int, opening: _Opening) -> Job:
        bracket = self._brackets[number]
        epochs = bracket.rungs[opening.level].epochs
        if promoted := opening.promoted:
            return replace(Job.of(promoted), trial=len(trials), start_epoch=promoted.epochs, epochs=epochs)
        rng = stream(self.plan.seed, "suggestion", trials.next_config_id)
        request = Request(bracket, opening.level, rng, lambda config: trials.config_id(config) is None)
        config, origin = self._proposal(trials, request)
        longest = self._search.max_epochs
        return Job(
            len(trials), "search", trials.next_config_id, config, origin, epochs, longest, bracket=number
        )
