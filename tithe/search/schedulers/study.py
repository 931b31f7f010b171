"""A whole study's scheduler: its algorithm's jobs, then the finalists'; and which model wins."""

import heapq
import pkgutil
from dataclasses import replace

from tithe.hyperparameters import Config, merged
from tithe.records.jobs import Job
from tithe.records.trials import Trial, TrialState
from tithe.search.feasibility import meets_constraints
from tithe.search.ranking import contenders, found_config, objective_loss, ranking
from tithe.search.schedulers.base import Scheduler
from tithe.search.schedulers.brackets import Bracket, needs_no_search
from tithe.search.schedulers.race import Stage, open_stages, stops
from tithe.search.trials import Trials
from tithe.spec.algorithms import ALGORITHMS
from tithe.spec.plan import Plan
from tithe.spec.search import MAX_TRIALS

MAX_STAND_INS = 2  # for finalists that fail, as a rate that suits a subset may on all the data
CORRECTED_IDS = 100 * MAX_TRIALS  # added to the id of the configuration that a corrected finalist repeats
TIE = 1e-6  # more than the objective's tie-break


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
        for stage in self.open_stages(trials):
            if (stage.config_id, stage.epochs) not in begun:
                origin, config = self._entrants(trials)[stage.config_id]
                config, length = merged(config, self.plan.final.config), self.plan.final.total_epochs
                job = Job(
                    len(trials), "final", config=config, origin=origin, max_epochs=length, **vars(stage)
                )
                wrong = self._label_judges(trials)[0].wrong_labels if origin == "corrected" else None
                return replace(job, corrected_for=wrong)
        return None

    def brackets(self, trials: Trials) -> list[Bracket]:
        return [] if self._skips_search(trials) else self._search.brackets(trials)

    def needed(self, trials: Trials) -> list[Trial]:
        """The leaders' are among them, to be the model if time runs out."""
        finalists = ranking(trials.group("final"), "final", self.plan)
        kept = self._search.needed(trials) + finalists[:1]
        kept += [*contenders(trials, self.plan)[:1], *self._best_held(trials)] if self.plan.final.top else []
        if finalists and (stages := self.open_stages(trials)):
            begun = min(stage.start_epoch for stage in stages)
            reached = {(stage.config_id, stage.start_epoch) for stage in stages}
            kept += [
                each for each in finalists if each.epochs > begun or (each.config_id, each.epochs) in reached
            ]
        return kept

    def open_stages(self, trials: Trials) -> list[Stage]:
        """The finalists' trainings that are running or could start, if the search has ended."""
        if not (final := self.plan.final).top or self.final_in_search(trials):
            return []
        ended = [trial for trial in trials.group("final") if trial.ended]
        losses = {(trial.config_id, int(trial.epochs)): objective_loss(trial, self.plan) for trial in ended}
        entrants = self._entrants(trials)
        exempt = [
            config_id for config_id, (origin, _) in entrants.items() if origin in ("start", "corrected")
        ]
        return open_stages(list(entrants), exempt, stops(final.total_epochs, final.race), losses)

    def winner(self, trials: Trials) -> Trial | None:
        """The best finalist, unless the search held a better model. If time ran out, the best there is."""
        if not self.plan.final.top:
            return None
        models = ranking(trials.group("final"), "final", self.plan)[:1]
        models = models or self.final_in_search(trials)
        finished = any(trial.length == trial.max_epochs for trial in models)
        if self.is_complete(trials):
            if not finished:
                return None
            bar = objective_loss(models[0], self.plan) - TIE
            return next(
                (each for each in self._best_held(trials) if objective_loss(each, self.plan) < bar), models[0]
            )
        models += [trial for trial in trials.unfinished() if trial.measurements] + self._best_held(trials)
        if not finished:  # a DARTS-PT search ends with a supernet, which is no model
            leaders = contenders(trials, self.plan)[:1]
            models += [trial for trial in leaders if (trial.phase, trial.origin) != ("search", "supernet")]
        models = [trial for trial in models if meets_constraints(trial, self.plan)]
        return min(models, key=lambda trial: objective_loss(trial, self.plan), default=None)

    def final_in_search(self, trials: Trials) -> list[Trial]:
        """The search's leader, if its final training would only repeat it."""
        final = self.plan.final
        if final.config or trials.group("final") or not any(trial.as_final for trial in trials):
            return []
        leaders = contenders(trials, self.plan)[:1]
        return [trial for trial in leaders if trial.as_final and trial.max_epochs == final.total_epochs]

    def _best_held(self, trials: Trials) -> list[Trial]:
        """The search's best model of any length, among those that could stand for a finalist."""
        by_score = next(iter(self.plan.objectives), None) in (None, self.plan.objective)
        if self.plan.final.config or not by_score:
            return []
        held = (each for each in trials if each.phase == "search" and each.succeeded and each.may_be_kept)
        held = (each for each in held if meets_constraints(each, self.plan))
        return heapq.nsmallest(1, held, key=lambda trial: objective_loss(trial, self.plan))

    def _skips_search(self, trials: Trials) -> bool:
        return self._needs_no_search and len(trials.group("final")) == len(trials)

    def _entrants(self, trials: Trials) -> dict[int, tuple[str, Config]]:
        """The origin and configuration of each finalist."""
        judges = [each for each in self._label_judges(trials) if each.wrong_labels]
        corrected = {CORRECTED_IDS + each.config_id: ("corrected", found_config(each)) for each in judges}
        return self._plain_entrants(trials) | corrected

    def _label_judges(self, trials: Trials) -> list[Trial]:
        """The trial that judges the labels: the leader or, if it found none wrong, the best finalist.

        A short run may be too weak to tell.
        """
        leaders = [] if self._skips_search(trials) else contenders(trials, self.plan)[:1]
        plain = [each for each in trials.group("final") if each.origin != "corrected"]
        if any(each.wrong_labels for each in leaders) or not all(each.ended for each in plain):
            return leaders
        begun = {each.config_id for each in plain} >= self._plain_entrants(trials).keys()
        whole = (each for each in plain if each.epochs == each.max_epochs)
        return ranking(whole, "final", self.plan)[:1] if begun else []

    def _plain_entrants(self, trials: Trials) -> dict[int, tuple[str, Config]]:
        """The best few that the search found, and the user's starts."""
        if self._skips_search(trials):
            chosen = Trials()
            while job := self._search.next_job(chosen):
                chosen.put(job.as_trial())
            return {trial.config_id: (trial.origin, trial.config) for trial in chosen}
        ranked = contenders(trials, self.plan)
        failures = sum(trial.state is TrialState.FAILED for trial in trials.group("final"))
        places = self.plan.final.places + min(failures, MAX_STAND_INS)
        best = [trial for trial in ranked if trial.origin != "start"][:places]
        best += [trial for trial in ranked if trial.origin == "start"]
        return {trial.config_id: (trial.origin, found_config(trial)) for trial in best}
