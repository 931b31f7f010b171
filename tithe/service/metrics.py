"""Prometheus metrics, read from the store at each scrape, so drivers need no port."""

import time
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np
import sqlalchemy as sa
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from tithe.records.studies import StudyState
from tithe.store.schema import studies, trials

RECENT_TRIALS = 200
QUANTILES = (0.5, 0.9, 0.99)

Samples = dict[tuple[str, ...], float]  # by their labels


def scrape(engine: sa.Engine) -> bytes:
    """Read the store's gauges, in Prometheus's text format."""
    return generate_latest(_StoreCollector(engine))


class _StoreCollector(Collector):
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._engine.connect() as connection:
            yield from _totals(connection)
            yield from _running(connection)


def _gauge(name: str, meaning: str, labels: list[str], values: Samples) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"tithe_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family


def _totals(connection: sa.Connection) -> Iterator[GaugeMetricFamily]:
    by_state = sa.select(studies.c.state, sa.func.count()).group_by(studies.c.state)
    counts = {row[0]: row[1] for row in connection.execute(by_state)}
    yield _gauge(
        "studies",
        "Studies in the store.",
        ["state"],
        {(each,): counts.get(each, 0) for each in get_args(StudyState)},
    )
    summary: sa.ColumnElement[Any] = studies.c.summary
    if (
        connection.dialect.name == "postgresql"
    ):  # it reads no JSON that has \u0000 or a lone surrogate anywhere
        summary = sa.cast(sa.func.replace(sa.cast(summary, sa.Text), r"\u", r"\n"), sa.JSON)
    sums = (
        sa.func.coalesce(sa.func.sum(summary["progress", key].as_integer()), 0)
        for key in ("trials_done", "trials_failed")
    )
    done, failed = list(connection.execute(sa.select(*sums)).one())
    running = (
        sa.select(sa.func.count())
        .select_from(studies.join(trials))
        .where(studies.c.state == "running", trials.c.state == "running")
    )
    states: Samples = {
        ("succeeded",): done - failed,
        ("failed",): failed,
        ("running",): connection.execute(running).scalar_one(),
    }
    yield _gauge("trials", "Trials in the store.", ["state"], states)
    oldest = connection.execute(
        sa.select(sa.func.min(studies.c.clocked_at)).where(studies.c.state == "queued")
    ).scalar()
    yield _gauge(
        "queue_wait_seconds",
        "How long the longest-waiting study has waited.",
        [],
        {(): time.time() - oldest if oldest else 0},
    )


def _running(connection: sa.Connection) -> Iterator[GaugeMetricFamily]:
    slots: Samples = {}
    latencies: Samples = {}
    for study_id, count in connection.execute(
        sa.select(studies.c.id, studies.c.slots).where(studies.c.state == "running")
    ).all():
        slots[study_id,] = count
        recent = (
            sa.select(trials.c.record).where(trials.c.study_id == study_id).order_by(trials.c.number.desc())
        )
        records = connection.execute(recent.limit(RECENT_TRIALS)).scalars()
        if seconds := [
            each["selection_seconds"] / each["selections"] for each in records if each["selections"]
        ]:
            latencies |= {(study_id, str(each)): float(np.quantile(seconds, each)) for each in QUANTILES}
    yield _gauge("slots", "Trials that a running study may run at once.", ["study"], slots)
    meaning = "A selection's time, scoring included, over a running study's recent trials."
    yield _gauge("selection_latency_seconds", meaning, ["study", "quantile"], latencies)
