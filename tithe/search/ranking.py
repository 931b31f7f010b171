"""Putting trials in order by the study's objective."""

import math
from collections.abc import Iterable, Sequence

from tithe.hyperparameters import Config
from tithe.records.studies import Best
from tithe.records.trials import Phase, Trial
from tithe.spec import StudySpec
from tithe.spec.lightning import lightning_data
from tithe.spec.objectives import built_in
from tithe.spec.search import ConfigSearch

TIE_BREAK = 1e-9  # far under one row's worth of accuracy
FORETOLD_BY_LOSS = ("accuracy", "roc-auc", "average-precision")
OVERFITTING_SHARE = 0.35  # of a training, past which the loss may rise while the accuracy still improves


def objective_loss(scored: Trial | Best, spec: StudySpec) -> float:
    """What the search minimises; infinite without a finite score. The loss separates equal accuracies."""
    score = scored.validation_score
    if score is None or not math.isfinite(score):
        return math.inf
    if (known := built_in(spec.objective, spec.direction)) and known.is_share:
        return 1 - score + TIE_BREAK * min(scored.metrics.get("loss", 0), 100)
    return -score if spec.maximises else score


def search_loss(trial: Trial, spec: StudySpec) -> float:
    """What a search steers by: the objective or, for a short run, the loss where that foretells it better."""
    objective = objective_loss(trial, spec)
    comparable = spec.objective in FORETOLD_BY_LOSS and not (spec.direction or spec.hooks.loss)
    if not comparable or math.isinf(objective) or not isinstance(spec.search, ConfigSearch):
        return objective
    share = trial.length / spec.search.max_epochs
    short = share < OVERFITTING_SHARE if spec.search.algorithm == "auto" else share < 1
    return trial.metrics.get("loss", objective) if short and not lightning_data(spec) else objective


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
