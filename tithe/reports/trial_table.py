"""Trials as flat rows, for a DataFrame or a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from tithe.hyperparameters import dotted
from tithe.records.trials import Trial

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
FORMULA_STARTS = ("=", "+", "-", "@")


def flat_rows(trials: Iterable[Trial]) -> list[dict[str, Any]]:
    """Flatten trials to rows, with a column for each parameter and metric."""
    return [
        trial.model_dump(mode="json", exclude=NESTED)
        | {f"config.{name}": each for name, each in dotted(trial.config).items()}
        | {f"metrics.{name}": each for name, each in trial.metrics.items()}
        for trial in trials
    ]


def as_csv(trials: Iterable[Trial]) -> bytes:
    """Text is quoted, and a spreadsheet takes none of it for a formula."""
    rows, text = flat_rows(trials), io.StringIO()
    writer = csv.DictWriter(
        text, list({name: None for row in rows for name in row}), quoting=csv.QUOTE_NONNUMERIC
    )
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS) else value
