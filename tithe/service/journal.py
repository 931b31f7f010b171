"""A driver's side of the store: the ordered record of one study's asks and tells."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import sqlalchemy as sa

from tithe.results import Summary, Trial
from tithe.service.schema import studies, trials
from tithe.service.store import clocked, running

Event = tuple[Literal["ask", "tell"], Trial]


class SupersededError(Exception):
    """The study was cancelled, deleted or launched again, so this driver may no longer write to it."""


class Journal:
    def __init__(self, engine: sa.Engine, study_id: str, attempt: int) -> None:
        self.study_id = study_id
        self.attempt = attempt
        self._engine = engine
        self._this_study = trials.c.study_id == study_id
        with self._writing() as connection:
            entries = sa.func.count(trials.c.asked) + sa.func.count(trials.c.told)
            self._length: int = connection.execute(sa.select(entries).where(self._this_study)).scalar_one()

    def events(self) -> list[Event]:
        entries: dict[int, Event] = {}
        with self._engine.connect() as connection:
            for row in connection.execute(trials.select().where(self._this_study)):
                trial = Trial.model_validate(row.record)
                entries[row.asked] = ("ask", trial)
                if row.told is not None:
                    entries[row.told] = ("tell", trial)
        return [entries[position] for position in sorted(entries)]

    def ask(self, trial: Trial, summary: Summary) -> None:
        row = {"study_id": self.study_id, "number": trial.number, "record": trial.model_dump(mode="json")}
        with self._writing(summary=summary.model_dump(mode="json")) as connection:
            connection.execute(trials.insert().values(**row, asked=self._length))
        self._length += 1

    def tell(self, trial: Trial, summary: Summary) -> None:
        update = trials.update().where(self._this_study, trials.c.number == trial.number)
        with self._writing(summary=summary.model_dump(mode="json")) as connection:
            connection.execute(update.values(record=trial.model_dump(mode="json"), told=self._length))
        self._length += 1

    def clock_in(self) -> int:
        """Record that the driver is alive, and learn how many trials it may run at once."""
        with self._writing() as connection:
            return int(
                connection.execute(
                    sa.select(studies.c.slots).where(studies.c.id == self.study_id)
                ).scalar_one()
            )

    def finish(self, summary: Summary, error: str | None, status: str | None) -> None:
        ending = {"state": "failed" if error else "succeeded", "error": error, "status": status}
        with self._writing(**ending, summary=summary.model_dump(mode="json"), finished_at=time.time()):
            pass

    @contextmanager
    def _writing(self, **values: Any) -> Iterator[sa.Connection]:
        update = studies.update().where(running(self.study_id, self.attempt)).values(**values, **clocked())
        with self._engine.begin() as connection:
            if not connection.execute(update).rowcount:
                raise SupersededError
            yield connection
