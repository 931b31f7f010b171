"""Putting trials in order by the study's objective."""

import math
from collections.abc import Iterable, Sequence

from tithe.hyperparameters import Config
from tithe.records.studies import Best
from tithe.records.trials import Phase, Trial
from tithe.spec import StudySpec
from tithe.spec.objectives import built_in

TIE_BREAK = 1e-9  # far under one row's worth of accuracy


def objective_loss(scored: Trial | Best, spec: StudySpec) -> float:
    """What the search minimises; infinite without a finite score. The loss separates equal accuracies."""
    score = scored.validation_score
    if score is None or not math.isfinite(score):
        return math.inf
    if (known := built_in(spec.objective, spec.direction)) and known.is_share:
        return 1 - score + TIE_BREAK * min(scored.metrics.get("loss", 0), 100)
    return -score if spec.maximises else score


def ranking(trials: Iterable[Trial], phase: Phase, spec: StudySpec) -> list[Trial]:
    """Each configuration's longest successful trial, best first. Scores compare only at equal epochs."""
    scored = [trial for trial in trials if trial.phase == phase and trial.succeeded]
    longest: dict[int, Trial] = {}
    for trial in sorted(scored, key=lambda trial: (-trial.length, objective_loss(trial, spec), trial.number)):
        longest.setdefault(trial.config_id, trial)
    return list(longest.values())


def contenders(trials: Sequence[Trial], spec: StudySpec) -> list[Trial]:
    """What the search found, best first."""
    ranked = ranking(trials, "playoff", spec) or ranking(trials, "search", spec)
    distinct: dict[str, Trial] = {}
    for trial in ranked:  # several DARTS-PT searches may have found one architecture
        distinct.setdefault(repr((trial.architecture, trial.config, trial.origin == "start")), trial)
    return list(distinct.values())


def found_config(trial: Trial) -> Config:
    """The configuration that trains what the trial found."""
    return ({"architecture": trial.architecture} if trial.architecture else {}) | trial.config


def as_best(trial: Trial) -> Best:
    """A trial with a score, as a study's result shows it."""
    epochs = trial.measurements[-1].epochs
    shown = {"trial": trial.number, "config": found_config(trial), "epochs": epochs, "metrics": trial.metrics}
    scores = {"validation_accuracy": trial.validation_accuracy, "validation_loss": trial.validation_loss}
    return Best.model_validate(dict(trial) | shown | scores)
