"""Putting trials in order by the study's objectives."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

import numpy as np

from tithe.hyperparameters import Config
from tithe.records.studies import Best
from tithe.records.trials import Phase, Trial
from tithe.search.feasibility import excess, is_infeasible, meets_constraints
from tithe.search.pareto import Table, pareto_order, pareto_ranks
from tithe.spec import StudySpec
from tithe.spec.lightning import lightning_data
from tithe.spec.objectives import FOOTPRINT, built_in
from tithe.spec.search import ConfigSearch

TIE_BREAK = 1e-9  # far under one row's worth of accuracy
FORETOLD_BY_LOSS = ("accuracy", "roc-auc", "average-precision")
OVERFITTING_SHARE = 0.35  # of a training, past which the loss may rise while the accuracy still improves
MOST_ON_FRONT = 50

Loss = Callable[[Trial, StudySpec], float]


def score_loss(scored: Trial | Best, spec: StudySpec) -> float:
    """The score as something to minimise; infinite without one. The loss separates equal accuracies."""
    score = scored.validation_score
    if score is None or not math.isfinite(score):
        return math.inf
    if (known := built_in(spec.objective, spec.direction)) and known.is_share:
        return 1 - score + TIE_BREAK * min(scored.metrics.get("loss", 0), 100)
    return -score if spec.maximises else score


def objective_loss(scored: Trial | Best, spec: StudySpec) -> float:
    """What chooses the winner: the first objective. It is infinite for a trial that is infeasible."""
    score, first = score_loss(scored, spec), next(iter(spec.objectives), spec.objective)
    if math.isinf(score) or (isinstance(scored, Trial) and is_infeasible(scored, spec)):
        return math.inf
    return score if first == spec.objective else _other_loss(scored, spec, first)


def search_loss(trial: Trial, spec: StudySpec) -> float:
    """What a search steers by: the score or, for a short run, the loss where that foretells it better."""
    score = score_loss(trial, spec)
    comparable = spec.objective in FORETOLD_BY_LOSS and not (spec.direction or spec.hooks.loss)
    if not comparable or math.isinf(score) or not isinstance(spec.search, ConfigSearch):
        return score
    share = trial.length / spec.search.max_epochs
    short = share < OVERFITTING_SHARE if spec.search.algorithm == "auto" else share < 1
    return trial.metrics.get("loss", score) if short and not lightning_data(spec) else score


def criteria(spec: StudySpec) -> list[str]:
    """The metrics that trials are compared by: the objectives, and the bounded ones that training changes.

    A short run cannot be judged by a bound on those, so how far it falls short counts as one more objective.
    """
    bounded = [name for name in spec.constraints if name not in FOOTPRINT]
    return list(dict.fromkeys([*(spec.objectives or [spec.objective]), *bounded]))


def loss_table(trials: Sequence[Trial], spec: StudySpec, names: Sequence[str], score: Loss) -> Table:
    """A row for each trial, and a column for each of these criteria. What is unknown is infinite."""

    def loss(trial: Trial, name: str) -> float:
        if not trial.succeeded:
            return math.inf
        if name not in (spec.objectives or [spec.objective]):
            return spec.constraints[name].excess(trial.metrics.get(name, math.nan))
        return score(trial, spec) if name == spec.objective else _other_loss(trial, spec, name)

    return np.array([[loss(trial, name) for name in names] for trial in trials]).reshape(-1, len(names))


def scaled(name: str, value: float) -> float:
    """A metric on the scale on which its differences compare: sizes and times go by their ratios."""
    return math.log(max(value, 1e-12)) if name in FOOTPRINT else value


def _other_loss(scored: Trial | Best, spec: StudySpec, name: str) -> float:
    if (value := scored.metrics.get(name)) is None:
        return math.inf
    return -scaled(name, value) if spec.objectives[name] == "max" else scaled(name, value)


def best_first(trials: Iterable[Trial], spec: StudySpec, score: Loss = score_loss) -> list[Trial]:
    """The successful trials that are not infeasible, taken to be of one length. Ties keep their order.

    With several criteria they go by Pareto rank. The leader is the best by the first objective of those
    nearest to meeting the constraints, and the next few spread along the front.
    """
    scored = [each for each in trials if each.succeeded and not is_infeasible(each, spec)]
    scored.sort(key=lambda trial: score(trial, spec))
    if len(names := criteria(spec)) == 1 or not scored:
        return scored
    table = loss_table(scored, spec, names, score)
    order = np.lexsort((*table.T[::-1], [excess(trial, spec) for trial in scored]))
    return [scored[order[row]] for row in pareto_order(table[order])]


def ranking(trials: Iterable[Trial], phase: Phase, spec: StudySpec) -> list[Trial]:
    """Each configuration's longest successful trial, best first. Scores compare only at equal epochs."""
    scored = [trial for trial in trials if trial.phase == phase and trial.succeeded]
    longest: dict[int, Trial] = {}
    for trial in sorted(scored, key=lambda trial: (-trial.length, score_loss(trial, spec), trial.number)):
        longest.setdefault(trial.config_id, trial)
    lengths = groupby(longest.values(), key=lambda trial: trial.length)
    return [trial for _, group in lengths for trial in best_first(group, spec)]


def contenders(trials: Sequence[Trial], spec: StudySpec) -> list[Trial]:
    """What the search found, best first."""
    ranked = ranking(trials, "playoff", spec) or ranking(trials, "search", spec)
    distinct: dict[str, Trial] = {}
    for trial in ranked:  # several DARTS-PT searches may have found one architecture
        distinct.setdefault(repr((trial.architecture, trial.config, trial.origin == "start")), trial)
    return list(distinct.values())


def pareto_front(trials: Sequence[Trial], spec: StudySpec) -> list[Trial]:
    """Of each configuration's furthest trial, those that meet the constraints and that no other dominates.

    They are in order of the first objective. A study with one objective has none.
    """
    if len(spec.objectives) < 2:
        return []
    scored = (
        each for each in trials if each.succeeded and (each.phase, each.origin) != ("search", "supernet")
    )
    by_effort = sorted(scored, key=lambda trial: (trial.phase == "final", trial.length))
    furthest = [
        each
        for each in {each.config_id: each for each in by_effort}.values()
        if meets_constraints(each, spec)
    ]
    table = loss_table(furthest, spec, list(spec.objectives), _plain_loss)
    rows = np.flatnonzero(pareto_ranks(table) == 0)
    rows = rows[np.lexsort(table[rows].T[::-1])]
    kept = np.unique(np.linspace(0, len(rows) - 1, min(len(rows), MOST_ON_FRONT)).round().astype(int))
    return [furthest[row] for row in rows[kept]]


def _plain_loss(trial: Trial, spec: StudySpec) -> float:
    """Without the tie-break, which would keep a slower model of the same accuracy on the front."""
    return (-1 if spec.maximises else 1) * (trial.validation_score or 0)


def found_config(trial: Trial) -> Config:
    """The configuration that trains what the trial found."""
    return ({"architecture": trial.architecture} if trial.architecture else {}) | trial.config


def as_best(trial: Trial) -> Best:
    """A trial with a score, as a study's result shows it."""
    epochs = trial.measurements[-1].epochs
    shown = {"trial": trial.number, "config": found_config(trial), "epochs": epochs, "metrics": trial.metrics}
    scores = {"validation_accuracy": trial.validation_accuracy, "validation_loss": trial.validation_loss}
    return Best.model_validate(dict(trial) | shown | scores)
