"""A whole study's scheduler: its algorithm's jobs, and then the finalists'."""

import pkgutil
from dataclasses import replace

from tithe.hyperparameters import merged
from tithe.records.jobs import Job
from tithe.records.trials import Trial
from tithe.search.ranking import contenders, objective_loss, ranking
from tithe.search.schedulers.base import Scheduler
from tithe.search.schedulers.brackets import Bracket, needs_no_search
from tithe.search.schedulers.entrants import Entrant, entrants
from tithe.search.schedulers.race import Stage, open_stages, stops
from tithe.search.trials import Trials
from tithe.search.winner import best_held, final_in_search, winner
from tithe.spec.algorithms import ALGORITHMS
from tithe.spec.plan import Plan


class StudyScheduler(Scheduler):
    """Runs the plan's search algorithm to its end, and then trains the best that it found."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        name = ALGORITHMS[plan.search.algorithm].scheduler
        self._search: Scheduler = pkgutil.resolve_name(f"tithe.search.schedulers.{name}")(plan)
        self._needs_no_search = needs_no_search(plan)

    def next_job(self, trials: Trials) -> Job | None:
        if not self._skips_search(trials) and (job := self._search.next_job(trials)):
            return job
        if any(trial.phase != "final" for trial in trials.unfinished()):
            return None
        begun = {(trial.config_id, trial.epochs) for trial in trials.group("final")}
        finalists, final = self._entrants(trials), self.plan.final
        for stage in self._stages_of(finalists, trials):
            if (stage.config_id, stage.epochs) not in begun:
                origin, config, wrong = finalists[stage.config_id]
                config, length = merged(config, final.config), final.total_epochs
                job = Job(
                    len(trials), "final", config=config, origin=origin, max_epochs=length, **vars(stage)
                )
                return replace(job, corrected_for=wrong)
        return None

    def brackets(self, trials: Trials) -> list[Bracket]:
        return [] if self._skips_search(trials) else self._search.brackets(trials)

    def needed(self, trials: Trials) -> list[Trial]:
        """The leaders' are among them, to be the model if time runs out."""
        finalists = ranking(trials.group("final"), "final", self.plan)
        kept = self._search.needed(trials) + finalists[:1]
        if self.plan.final.top:
            kept += contenders(trials, self.plan)[:1] + best_held(trials, self.plan)
        if finalists and (stages := self.open_stages(trials)):
            begun = min(stage.start_epoch for stage in stages)
            reached = {(stage.config_id, stage.start_epoch) for stage in stages}
            kept += [
                each for each in finalists if each.epochs > begun or (each.config_id, each.epochs) in reached
            ]
        return kept

    def open_stages(self, trials: Trials) -> list[Stage]:
        """The finalists' trainings that are running or could start, if the search has ended."""
        return self._stages_of(self._entrants(trials), trials)

    def winner(self, trials: Trials) -> Trial | None:
        """The trial whose model is to be tested and kept."""
        return winner(trials, self.plan, self.is_complete(trials))

    def _stages_of(self, finalists: dict[int, Entrant], trials: Trials) -> list[Stage]:
        if not finalists:
            return []
        final, ended = self.plan.final, [trial for trial in trials.group("final") if trial.ended]
        losses = {(trial.config_id, int(trial.epochs)): objective_loss(trial, self.plan) for trial in ended}
        exempt = [number for number, each in finalists.items() if each.origin in ("start", "corrected")]
        return open_stages(list(finalists), exempt, stops(final.total_epochs, final.race), losses)

    def _entrants(self, trials: Trials) -> dict[int, Entrant]:
        if not self.plan.final.top or final_in_search(trials, self.plan):
            return {}
        found = self._unsearched() if self._skips_search(trials) else contenders(trials, self.plan)
        return entrants(found, trials.group("final"), self.plan)

    def _skips_search(self, trials: Trials) -> bool:
        return self._needs_no_search and len(trials.group("final")) == len(trials)

    def _unsearched(self) -> list[Trial]:
        """The trials that the search would begin with."""
        chosen = Trials()
        while job := self._search.next_job(chosen):
            chosen.put(job.as_trial())
        return list(chosen)
