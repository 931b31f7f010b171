"""A driver's side of the store: one launch's reads and writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from tithe.records.studies import Summary
from tithe.records.trials import Trial
from tithe.spec.plan import Plan
from tithe.store.schema import studies, trials
from tithe.store.studies import clocked, end, running, summary_column, trial_columns
from tithe.store.text import storable


class SupersededError(Exception):
    """The study was cancelled, deleted or launched again, so this driver may no longer write to it."""


class StudyWriter:
    """Writes a study's trials and ending, for as long as its launch is the study's current one."""

    def __init__(self, engine: sa.Engine, study_id: str, attempt: int) -> None:
        self.study_id = study_id
        self.attempt = attempt
        self._engine = engine
        self._this_study = trials.c.study_id == study_id
        self.heartbeat()

    def trials(self) -> list[Trial]:
        """All the stored trials, in order."""
        query = sa.select(trials.c.record).where(self._this_study).order_by(trials.c.number)
        with self._engine.connect() as connection:
            return list(map(Trial.model_validate, connection.scalars(query)))

    def add(self, trial: Trial, summary: Summary | None) -> None:
        """Store a new trial."""
        row = {"study_id": self.study_id, "number": trial.number} | trial_columns(trial)
        with self._writing(summary) as connection:
            connection.execute(trials.insert(), row)

    def update(self, trial: Trial, summary: Summary | None) -> None:
        """Store a trial's new state."""
        update = trials.update().where(self._this_study, trials.c.number == trial.number)
        with self._writing(summary, **({"crashes": 0} if trial.ended else {})) as connection:
            connection.execute(update, trial_columns(trial))

    def heartbeat(self, summary: Summary | None = None, plan: Plan | None = None) -> int:
        """Record that the driver is alive, and learn how many trials it may run at once."""
        with self._writing(summary, **({"plan": plan.model_dump(mode="json")} if plan else {})) as connection:
            return int(connection.execute(self._own(studies.c.slots)).scalar_one())

    def finish(self, summary: Summary, error: str | None, status: str | None) -> None:
        """End the study, as failed if there is an error."""
        state = "failed" if error else "succeeded"
        with self._writing(summary) as connection:
            end(connection, self.study_id, sa.true(), state, error=storable(error), status=status)

    def _own(self, column: sa.Column[Any]) -> sa.Select[Any]:
        return sa.select(column).where(studies.c.id == self.study_id)

    @contextmanager
    def _writing(self, summary: Summary | None = None, **values: Any) -> Iterator[sa.Connection]:
        if summary:
            values["summary"] = summary_column(summary)
        update = studies.update().where(running(self.study_id, self.attempt)).values(**values, **clocked())
        with self._engine.begin() as connection:
            if not connection.execute(update).rowcount:
                raise SupersededError
            yield connection
