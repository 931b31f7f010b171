"""Where a study's time went, what mattered, and whether its subsets can be trusted."""

import importlib
import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from tithe.hyperparameters import dotted
from tithe.records.insights import ClassShare, Insights, Placing, Saving, TimeSpent
from tithe.records.studies import Study
from tithe.records.trials import Trial
from tithe.search.ranking import contenders, ranking, score_loss
from tithe.spec import StudySpec
from tithe.spec.plan import Plan

FEWEST_FOR_IMPORTANCE, MAX_FOR_IMPORTANCE = 8, 2000


def insights(study: Study, trials: Sequence[Trial], with_importance: bool = True) -> Insights:
    """Work out a study's insights from its trials."""
    spec = Plan.model_validate(study.plan)
    searched = [trial for trial in trials if trial.phase == "search" and trial.succeeded]
    on_subsets = spec.subset.fraction < 1
    return Insights(
        time=_time_spent(study, trials),
        saving=_saving(study, searched, spec.subset.fraction) if on_subsets else None,
        finalists=_placings(trials, spec),
        classes=_class_shares(study, searched) if on_subsets and spec.subset.selector != "random" else [],
        importance=_importance(searched, spec) if with_importance else {},
    )


def _time_spent(study: Study, trials: Sequence[Trial]) -> TimeSpent | None:
    spans = [(each.started_at.timestamp(), each.seconds, 1 / each.pack) for each in trials if each.started_at]
    parts = {
        key: sum(getattr(trial, f"{key}_seconds") for trial in trials)
        for key in ("training", "selection", "validation")
    }
    if not parts["training"]:
        return None
    changes = [(start, share) for start, _, share in spans]
    changes += [(start + seconds, -share) for start, seconds, share in spans]
    workers = math.ceil(round(max(accumulate(change for _, change in sorted(changes))), 6))
    busy = sum(seconds * share for _, seconds, share in spans)
    waiting = max(workers * study.cost.wall_seconds - busy, 0)
    return TimeSpent(**parts, other=max(busy - sum(parts.values()), 0), waiting=waiting, workers=workers)


def _saving(study: Study, searched: list[Trial], fraction: float) -> Saving | None:
    """The same trials on all the rows would train for longer in proportion, and select nothing."""
    cost, training = study.cost, sum(trial.training_seconds for trial in searched)
    if not training or not cost.search_seconds:
        return None
    on_all_rows = sum(trial.training_seconds / (trial.fraction or fraction) for trial in searched)
    factor = 1 + (on_all_rows - training - cost.selection_seconds) / cost.worker_seconds
    return Saving(
        search=factor,
        study=1 + (factor - 1) * cost.search_seconds / max(cost.wall_seconds, cost.search_seconds),
    )


def _placings(trials: Sequence[Trial], spec: StudySpec) -> list[Placing]:
    finalists = {
        trial.config_id: (rank, trial) for rank, trial in enumerate(ranking(trials, "final", spec), 1)
    }
    entered = [trial for trial in contenders(trials, spec) if trial.config_id in finalists]
    return [
        Placing(
            config_id=trial.config_id,
            search_rank=rank,
            search_score=trial.validation_score,
            final_rank=finalists[trial.config_id][0],
            final_score=finalists[trial.config_id][1].validation_score,
            final_epochs=finalists[trial.config_id][1].epochs,
        )
        for rank, trial in enumerate(entered, 1)
    ]


def _class_shares(study: Study, searched: list[Trial]) -> list[ClassShare]:
    """Most favoured first."""
    counts = [trial.subset_classes for trial in searched if any(trial.subset_classes)]
    if not (counts and study.data and study.data.classes):
        return []
    chosen, rows = np.sum(counts, axis=0), np.array(study.data.class_rows)
    shares = zip(study.data.classes, chosen / chosen.sum(), rows / rows.sum(), strict=True)
    found = [
        ClassShare(name=name, of_subsets=picked, of_data=share) for name, picked, share in shares if share
    ]
    return sorted(found, key=lambda each: -each.of_subsets / each.of_data)


def import_forest() -> None:
    """It takes a second or two, which a caller with time in hand can spend early."""
    importlib.import_module("sklearn.ensemble")
    importlib.import_module("sklearn.inspection")


def _importance(searched: list[Trial], spec: StudySpec) -> dict[str, float]:
    """Each parameter's share of what a forest explains of the trials' ranks, beyond what their epochs do."""
    searched = searched[-MAX_FOR_IMPORTANCE:]
    configs = [dotted(trial.config) for trial in searched]
    names = sorted({name for config in configs for name in config})
    columns = {name: _ranks([config.get(name) for config in configs]) for name in names}
    columns = {name: column for name, column in columns.items() if any(column)}
    if not columns or len({trial.config_id for trial in searched}) < FEWEST_FOR_IMPORTANCE:
        return {}
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.inspection import permutation_importance

    inputs = np.array([*columns.values(), [trial.length for trial in searched]]).T
    ranks = _ranks([score_loss(trial, spec) for trial in searched])
    forest = RandomForestRegressor(40, min_samples_leaf=2, max_depth=8, random_state=0).fit(inputs, ranks)
    shares = (
        permutation_importance(forest, inputs, ranks, n_repeats=2, random_state=0)
        .importances_mean[:-1]
        .clip(0)
    )
    ranked = sorted(zip(columns, shares / (shares.sum() or 1), strict=True), key=lambda pair: -pair[1])
    return {name: float(share) for name, share in ranked}


def _ranks(values: list[object]) -> list[int]:
    keys = [
        (0, value, "")
        if isinstance(value, int | float) and not isinstance(value, bool)
        else (1, 0, str(value))
        for value in values
    ]
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    return [places[key] for key in keys]
