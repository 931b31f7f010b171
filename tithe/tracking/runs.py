"""The MLflow runs that a study comes to: one for itself, and one below it for each configuration."""

import json
import math
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from tithe.hyperparameters import dotted
from tithe.records.studies import Study
from tithe.records.trials import CORRECTED_IDS, FIRST_START_ID, Trial, TrialState

PARENT = "study"  # its run's key
STATUSES = {
    "queued": "SCHEDULED",
    "running": "RUNNING",
    "succeeded": "FINISHED",
    "failed": "FAILED",
    "cancelled": "KILLED",
}
MAX_NAME, MAX_TEXT = 240, 4000  # within MLflow's limits

Value = TypeVar("Value")


class Metric(NamedTuple):
    """One point of a curve, as MLflow takes it."""

    key: str
    value: float
    timestamp: int
    step: int


@dataclass(frozen=True)
class Run:
    """What one run should hold. Times are milliseconds from 1970.

    MLflow cannot take a metric back, so they come in groups that never change, each under its own label.
    """

    name: str
    status: str
    start: int | None
    end: int | None
    params: dict[str, str]
    tags: dict[str, str]  # an empty one clears what an earlier ending set
    metrics: dict[str, list[Metric]]

    @property
    def digest(self) -> str:
        """Differs once anything has changed."""
        return _digest([self.status, self.end, self.tags, list(self.metrics)])


def runs_of(study: Study, trials: Sequence[Trial]) -> dict[str, Run]:
    """Return the study's runs, by keys that last for as long as each run's params do."""
    by_configuration = defaultdict(list)
    for trial in trials:
        by_configuration[trial.config_id].append(trial)
    # A resume may drop a failed configuration, and give its number to another.
    children = {
        f"{number} {_digest(own[0].config)}": _child(study, own) for number, own in by_configuration.items()
    }
    return children | {PARENT: _parent(study, trials)}


def _parent(study: Study, trials: Sequence[Trial]) -> Run:
    winner, end = study.final or study.best, _milliseconds(study.finished_at)
    tags = {
        "mlflow.source.git.commit": study.commit,
        "tithe.objective": study.plan["objective"],
        "tithe.status": study.status,
        "tithe.error": study.error,
        "tithe.warning": study.warning,
        "tithe.config": winner and winner.config,
        "tithe.architecture": winner and winner.architecture,
    }
    results = {
        "validation": (winner.metrics if winner else {}) | {"baseline": study.baseline},
        "test": study.final.test_metrics | {"baseline": study.final.test_baseline} if study.final else {},
        "cost": dict(study.cost),
    }
    settings = {name: value for name, value in dotted(study.spec).items() if value not in (None, [], {})}
    return Run(
        f"{study.name} {study.id}",
        STATUSES[study.state],
        _milliseconds(study.created_at),
        end,
        _texts(settings, none="null"),
        _texts(tags, none=""),
        {str(end): _points(results, end, sum(trial.succeeded for trial in trials))} if end else {},
    )


def _child(study: Study, trials: list[Trial]) -> Run:
    first, last, winner = trials[0], trials[-1], study.final or study.best
    running = study.active and any(trial.state is TrialState.RUNNING for trial in trials)
    tags = {
        "tithe.trials": [trial.number for trial in trials],
        "tithe.origin": first.origin,
        "tithe.phase": last.phase,
        "tithe.error": last.error,
        "tithe.architecture": last.architecture or first.architecture,
        "tithe.winner": not study.active and any(winner and winner.trial == each.number for each in trials),
    }
    end = _milliseconds(last.started_at, last.seconds) or _milliseconds(study.finished_at)
    state = "running" if running else last.state.value if last.ended else "cancelled"
    return Run(
        _name(first),
        STATUSES[state],
        _milliseconds(first.started_at),
        None if running else end,
        _texts(dotted(first.config), none="null"),
        _texts(tags, none=""),
        {f"{each.number}.{each.attempt}": list(_curves(each)) for each in trials if each.ended},
    )


def _name(trial: Trial) -> str:
    original = trial.config_id % CORRECTED_IDS
    name = f"start {original - FIRST_START_ID}" if original >= FIRST_START_ID else f"configuration {original}"
    return f"{name}, corrected" if trial.origin == "corrected" else name


def _curves(trial: Trial) -> Iterator[Metric]:
    """A step is an epoch, rounded up. Times all differ, since MLflow shows a step's latest value."""
    time = 0
    for number, measurement in enumerate(trial.measurements, 1):
        time = max(time + 1, _milliseconds(trial.started_at, measurement.seconds) or 0)
        values = {"epochs": measurement.epochs, "fraction": trial.fraction}
        values |= trial.metrics if number == len(trial.measurements) else measurement.metrics
        yield from _points({trial.phase: values}, time, math.ceil(measurement.epochs))


def _points(groups: Mapping[str, Mapping[str, float | None]], time: int, step: int) -> list[Metric]:
    values = {f"{group}/{name}": value for group, each in groups.items() for name, value in each.items()}
    return [
        Metric(name, value, time, step)
        for name, value in _named(values).items()
        if value is not None and math.isfinite(value)
    ]


def _texts(values: Mapping[str, Any], none: str) -> dict[str, str]:
    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return {name: none if value is None else text(value)[:MAX_TEXT] for name, value in _named(values).items()}


def _named(values: Mapping[str, Value]) -> dict[str, Value]:
    """Under names that MLflow allows, which are tidy paths. A suffix keeps the respelled ones apart."""
    named = {}
    for name, value in values.items():
        allowed = re.sub(r"[^\w./: -]|(?<![^/])(/|\.+)|/$", "_", name[:MAX_NAME])
        named[name if allowed == name != "" else f"{allowed}-{_digest(name)[:4]}"] = value
    return named


def _milliseconds(moment: datetime | None, later_seconds: float = 0) -> int | None:
    return round((moment.timestamp() + later_seconds) * 1000) if moment else None


def _digest(values: Any) -> str:
    return f"{zlib.crc32(json.dumps(values, sort_keys=True).encode()):08x}"
