"""Judging trials by the study's constraints."""

from collections.abc import Sequence

from tithe.records.trials import Failure, Trial
from tithe.spec import StudySpec
from tithe.spec.constraints import Bounds, broken
from tithe.spec.objectives import FOOTPRINT


def is_whole(trial: Trial, spec: StudySpec) -> bool:
    """Whether a trial's scores are those of a finished model."""
    if trial.phase == "final":
        return trial.length == trial.max_epochs
    return trial.as_final and trial.max_epochs == spec.final.total_epochs and not spec.final.config


def settled_constraints(trial: Trial, spec: StudySpec) -> dict[str, Bounds]:
    """The constraints that a trial can be judged by. More training may yet meet the others."""
    whole = trial.ended and is_whole(trial, spec)
    return {name: bounds for name, bounds in spec.constraints.items() if whole or name in FOOTPRINT}


def is_infeasible(trial: Trial, spec: StudySpec) -> bool:
    """Whether a trial breaks a constraint that more training would not mend."""
    return bool(spec.constraints and broken(settled_constraints(trial, spec), trial.metrics))


def meets_constraints(trial: Trial, spec: StudySpec) -> bool:
    """Whether a trial's model, as it is, has been seen to meet every constraint."""
    return not spec.constraints or (
        spec.constraints.keys() <= trial.metrics.keys() and not excess(trial, spec)
    )


def excess(trial: Trial, spec: StudySpec) -> float:
    """How far a trial is outside the constraints in all, as shares of their bounds."""
    metrics = trial.metrics
    return sum(bounds.excess(metrics[name]) for name, bounds in spec.constraints.items() if name in metrics)


def nothing_feasible(trials: Sequence[Trial], spec: StudySpec) -> str | None:
    """Say so, if it is for its constraints that a study which has run to its end has no model."""
    judged = [trial for trial in trials if trial.phase == "final"] or trials
    scored = [
        trial for trial in judged if trial.succeeded and (trial.phase != "final" or is_whole(trial, spec))
    ]
    ruled_out = scored or judged
    if not ruled_out or not all(is_infeasible(trial, spec) for trial in ruled_out):
        return None
    nearest = min(ruled_out, key=lambda trial: excess(trial, spec))
    subject = "finalist" if nearest.phase == "final" else "configuration"
    untrained = ", so none was trained" if nearest.failure is Failure.INFEASIBLE else ""
    return (
        f"no {subject} meets the constraints{untrained}. The nearest is trial {nearest.number}, "
        f"whose {broken(spec.constraints, nearest.metrics)}"
    )
