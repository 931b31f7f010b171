"""A driver's side of the store: the ordered record of one study's asks and tells."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from tithe.records.studies import Event, Summary, Trial
from tithe.spec import StudySpec
from tithe.store.schema import studies, trials
from tithe.store.studies import (
    clocked,
    end,
    journal_length,
    read_events,
    read_extensions,
    running,
    summary_column,
)
from tithe.store.text import storable


class SupersededError(Exception):
    """The study was cancelled, deleted or launched again, so this driver may no longer write to it."""


class Journal:
    def __init__(self, engine: sa.Engine, study_id: str, attempt: int) -> None:
        self.study_id = study_id
        self.attempt = attempt
        self._engine = engine
        self._this_study = trials.c.study_id == study_id
        with self._writing() as connection:
            self._length: int = connection.execute(journal_length(study_id)).scalar_one()

    def events(self) -> list[Event]:
        with self._engine.connect() as connection:
            return read_events(connection, self.study_id)

    def extensions(self) -> list[dict[str, int]]:
        with self._engine.connect() as connection:
            return read_extensions(connection, self.study_id)

    def ask(self, trial: Trial, summary: Summary | None) -> None:
        row = {"study_id": self.study_id, "number": trial.number, "record": trial.model_dump(mode="json")}
        with self._writing(summary) as connection:
            connection.execute(trials.insert().values(**row, asked=self._length))
        self._length += 1

    def tell(self, trial: Trial, summary: Summary | None) -> None:
        update = trials.update().where(self._this_study, trials.c.number == trial.number)
        record = trial.model_dump(mode="json", exclude={"error"}) | {"error": storable(trial.error)}
        with self._writing(summary, crashes=0) as connection:
            connection.execute(update.values(record=record, told=self._length))
        self._length += 1

    def heartbeat(self, summary: Summary | None = None, spec: StudySpec | None = None) -> int:
        """Record that the driver is alive, and learn how many trials it may run at once."""
        with self._writing(summary, **({"spec": spec.model_dump(mode="json")} if spec else {})) as connection:
            return int(connection.execute(self._own(studies.c.slots)).scalar_one())

    def finish(self, summary: Summary, error: str | None, status: str | None) -> None:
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
