"""A driver's side of the store: one launch's reads and writes.

Each write checks in its own statement that the launch is still the study's current one. The statements are
built once, and most trials take one each to start and to end.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from tithe.records.provenance import Software
from tithe.records.studies import Summary
from tithe.records.trials import Trial
from tithe.spec.plan import Plan
from tithe.store.schema import studies, trials
from tithe.store.studies import end, running, summary_column, trial_columns
from tithe.store.text import storable

CLOCK_SECONDS = 1  # of running time, that a driver's death may leave uncounted

_STUDY, _TRIAL = sa.bindparam("study", type_=sa.String), sa.bindparam("trial", type_=sa.Integer)
_NOW = sa.bindparam("now", type_=sa.Double)
_THIS_LAUNCH = running(_STUDY, sa.bindparam("launch"))
# The lock makes a cancel wait for the write, or else the write see the cancel.
_IS_CURRENT = sa.select(studies.c.id).where(_THIS_LAUNCH).with_for_update(read=True).exists()
_NEW_ROW = {
    name: sa.bindparam(f"new_{name}", type_=trials.c[name].type) for name in ("state", "record", "form")
}
_ADD_TRIAL = (
    trials.insert()
    .from_select(
        ["study_id", "number", *_NEW_ROW], sa.select(_STUDY, _TRIAL, *_NEW_ROW.values()).where(_IS_CURRENT)
    )
    .execution_options(preserve_rowcount=True)
)
_UPDATE_TRIAL = (
    trials.update()
    .where(trials.c.study_id == _STUDY, trials.c.number == _TRIAL, _IS_CURRENT)
    .values(_NEW_ROW)
)
_UPDATE_STUDY = (
    studies.update()
    .where(_THIS_LAUNCH)
    .values(wall_seconds=studies.c.wall_seconds + (_NOW - studies.c.clocked_at), clocked_at=_NOW)
)


class SupersededError(Exception):
    """The study was cancelled, deleted or launched again, so this driver may no longer write to it."""


class StudyWriter:
    """Writes a study's trials and ending, for as long as its launch is the study's current one."""

    def __init__(self, engine: sa.Engine, study_id: str, attempt: int) -> None:
        self.study_id = study_id
        self.attempt = attempt
        self._engine = engine
        self._held: list[tuple[sa.Executable, dict[str, Any]]] = []  # trials' writes, not yet made
        self._holding = False
        self._has_result = False
        self.heartbeat()

    def trials(self) -> list[Trial]:
        """All the stored trials, in order."""
        query = sa.select(trials.c.record).where(trials.c.study_id == self.study_id).order_by(trials.c.number)
        with self._engine.connect() as connection:
            return list(map(Trial.model_validate, connection.scalars(query)))

    def add(self, trial: Trial, summary: Summary | None) -> None:
        """Store a new trial."""
        self._write_trial(_ADD_TRIAL, trial, summary)

    def update(self, trial: Trial, summary: Summary | None) -> None:
        """Store a trial's new state."""
        first_result = trial.ended and not self._has_result
        self._write_trial(_UPDATE_TRIAL, trial, summary, **({"crashes": 0} if first_result else {}))
        self._has_result |= trial.ended

    @contextmanager
    def together(self) -> Iterator[None]:
        """Commit the block's trials at once, at its end or with an earlier write to the study's row."""
        self._holding = True
        try:
            yield
        finally:
            self._holding = False
            self._commit_held()

    def heartbeat(self, summary: Summary | None = None, plan: Plan | None = None) -> int:
        """Record that the driver is alive, and learn how many trials it may run at once."""
        with self._writing(summary, **({"plan": plan.model_dump(mode="json")} if plan else {})) as connection:
            return int(connection.execute(self._own(studies.c.slots)).scalar_one())

    def record_software(self, software: Software) -> None:
        """Store what this launch runs on, if that is not what the last one did."""
        with self._writing(commit=software.commit, dirty=software.dirty) as connection:
            stored = connection.execute(self._own(studies.c.software)).scalar_one()
            if not stored or Software(**stored[-1] | {"attempt": None}) != software:
                stored.append(software.model_dump() | {"attempt": self.attempt})
                connection.execute(
                    studies.update().where(studies.c.id == self.study_id), {"software": stored}
                )

    def finish(self, summary: Summary, error: str | None, status: str | None) -> None:
        """End the study, as failed if there is an error."""
        state = "failed" if error else "succeeded"
        with self._writing(summary) as connection:
            end(connection, self.study_id, sa.true(), state, error=storable(error), status=status)

    def _own(self, column: sa.Column[Any]) -> sa.Select[Any]:
        return sa.select(column).where(studies.c.id == self.study_id)

    def _write_trial(
        self, statement: sa.Executable, trial: Trial, summary: Summary | None, **values: Any
    ) -> None:
        row = {f"new_{name}": value for name, value in trial_columns(trial).items()}
        self._held.append((statement, row | {"trial": trial.number}))
        if summary or values or time.monotonic() - self._clocked_at >= CLOCK_SECONDS:
            with self._writing(summary, **values):
                pass
        elif not self._holding:
            self._commit_held()

    def _commit_held(self) -> None:
        if self._held:
            with self._engine.begin() as connection:
                self._write_held(connection)

    def _write_held(self, connection: sa.Connection) -> None:
        held, self._held = self._held, []
        for statement, values in held:
            self._execute(connection, statement, **values)

    @contextmanager
    def _writing(self, summary: Summary | None = None, **values: Any) -> Iterator[sa.Connection]:
        """A transaction that begins by updating the study's row and its clock."""
        if summary:
            values["summary"] = summary_column(summary)
        with self._engine.begin() as connection:
            self._execute(connection, _UPDATE_STUDY, now=time.time(), **values)
            self._clocked_at = time.monotonic()
            self._write_held(connection)
            yield connection

    def _execute(self, connection: sa.Connection, statement: sa.Executable, **values: Any) -> None:
        if not connection.execute(
            statement, values | {"study": self.study_id, "launch": self.attempt}
        ).rowcount:
            raise SupersededError
