"""Trials as flat rows, for a DataFrame or a spreadsheet."""

from collections.abc import Iterable
from typing import Any

from tithe.hyperparameters import dotted
from tithe.records.trials import Trial
from tithe.reports.spreadsheet import table_csv

NESTED = {
    "config",
    "measurements",
    "decisions",
    "alpha",
    "worker",
    "subset_classes",
    "pretraining",
    "footprint",
}


def flat_rows(trials: Iterable[Trial]) -> list[dict[str, Any]]:
    """Flatten trials to rows, with a column for each parameter and metric."""
    return [
        trial.model_dump(mode="json", exclude=NESTED)
        | {f"config.{name}": each for name, each in dotted(trial.config).items()}
        | {f"metrics.{name}": each for name, each in trial.metrics.items()}
        for trial in trials
    ]


def as_csv(trials: Iterable[Trial]) -> bytes:
    """Write trials as a CSV file."""
    return table_csv(flat_rows(trials))
