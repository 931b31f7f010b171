"""Which trial's model a study keeps."""

import heapq

from tithe.records.trials import Trial
from tithe.search.feasibility import meets_constraints
from tithe.search.ranking import contenders, objective_loss, ranking
from tithe.search.trials import Trials
from tithe.spec.plan import Plan

TIE = 1e-6  # more than the objective's tie-break


def winner(trials: Trials, plan: Plan, complete: bool) -> Trial | None:
    """The best finalist, unless the search held a better model. If time ran out, the best there is."""
    if not plan.final.top:
        return None
    models = ranking(trials.group("final"), "final", plan)[:1] or final_in_search(trials, plan)
    finished = any(trial.length == trial.max_epochs for trial in models)
    if complete:
        if not finished:
            return None
        bar = objective_loss(models[0], plan) - TIE
        return next((each for each in best_held(trials, plan) if objective_loss(each, plan) < bar), models[0])
    models += [trial for trial in trials.unfinished() if trial.measurements] + best_held(trials, plan)
    if not finished:  # a DARTS-PT search ends with a supernet, which is no model
        leaders = contenders(trials, plan)[:1]
        models += [trial for trial in leaders if (trial.phase, trial.origin) != ("search", "supernet")]
    models = [trial for trial in models if meets_constraints(trial, plan)]
    return min(models, key=lambda trial: objective_loss(trial, plan), default=None)


def final_in_search(trials: Trials, plan: Plan) -> list[Trial]:
    """The search's leader, if its final training would only repeat it."""
    if plan.final.config or trials.group("final") or not any(trial.as_final for trial in trials):
        return []
    leaders = contenders(trials, plan)[:1]
    return [trial for trial in leaders if trial.as_final and trial.max_epochs == plan.final.total_epochs]


def best_held(trials: Trials, plan: Plan) -> list[Trial]:
    """The search's best model of any length, among those that could stand for a finalist."""
    by_score = next(iter(plan.objectives), None) in (None, plan.objective)
    if plan.final.config or not by_score:
        return []
    held = (each for each in trials if each.phase == "search" and each.succeeded and each.may_be_kept)
    held = (each for each in held if meets_constraints(each, plan))
    return heapq.nsmallest(1, held, key=lambda trial: objective_loss(trial, plan))
