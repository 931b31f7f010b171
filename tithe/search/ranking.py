"""Putting trials in order by the study's objective."""

from collections.abc import Iterable, Sequence

from tithe.records.studies import Best, Trial
from tithe.spec import StudySpec

TIE_BREAK = 1e-9  # far under one row's worth of accuracy


def objective_loss(trial: Trial, spec: StudySpec) -> float | None:
    """What the search minimises. Equal accuracies are told apart by their loss."""
    if trial.validation_score is None or trial.validation_loss is None:
        return None
    if "accuracy" in spec.objective and not spec.direction:
        return 1 - trial.validation_score + TIE_BREAK * min(trial.validation_loss, 100)
    return -trial.validation_score if spec.direction == "max" else trial.validation_score


def ranking(trials: Iterable[Trial], phase: str, spec: StudySpec) -> list[Trial]:
    """Each configuration's longest successful trial, best first. Scores compare only at equal epochs."""
    scored = [trial for trial in trials if trial.phase == phase and trial.state == "succeeded"]
    longest: dict[int, Trial] = {}
    for trial in sorted(scored, key=lambda trial: (-trial.epochs, objective_loss(trial, spec), trial.number)):
        longest.setdefault(trial.config_id, trial)
    return list(longest.values())


def contenders(trials: Sequence[Trial], spec: StudySpec) -> list[Trial]:
    """What the search found, best first."""
    ranked = ranking(trials, "playoff", spec) or ranking(trials, "search", spec)
    distinct: dict[str, Trial] = {}
    for trial in ranked:  # several DARTS-PT searches may have found one architecture
        distinct.setdefault(repr((trial.architecture, trial.config, trial.origin == "start")), trial)
    return list(distinct.values())


def as_best(trial: Trial) -> Best:
    config = ({"architecture": trial.architecture} if trial.architecture else {}) | trial.config
    return Best.model_validate({**dict(trial), "trial": trial.number, "config": config})
