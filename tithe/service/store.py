"""Studies and their states. Each change of state is one conditional UPDATE, so races have one winner."""

import secrets
import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from tithe.errors import TitheError
from tithe.results import Page, Study, StudyState, Summary, Trial
from tithe.service.schema import studies, trials
from tithe.spec import StudySpec

ACTIVE = ("queued", "running")


class NotFoundError(TitheError):
    pass


class ConflictError(TitheError):
    pass


@dataclass(frozen=True)
class OpenStudy:
    """A study that is waiting, running, or has a job still to be seen off."""

    id: str
    name: str
    spec: dict[str, Any]
    state: StudyState
    status: str | None
    owner: str
    attempt: int
    job: str | None
    slots: int


def running(study_id: str, attempt: int) -> sa.ColumnElement[bool]:
    return sa.and_(studies.c.id == study_id, studies.c.attempt == attempt, studies.c.state == "running")


def clocked() -> dict[str, Any]:
    """Values that bring a study's running time up to now."""
    now = time.time()
    elapsed = sa.case((studies.c.state == "running", now - studies.c.clocked_at), else_=0)
    return {"wall_seconds": studies.c.wall_seconds + elapsed, "clocked_at": now}


class Store:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def add(self, spec: StudySpec, owner: str) -> Study:
        study_id, now = secrets.token_hex(6), time.time()
        row: dict[str, Any] = {"id": study_id, "name": spec.name, "spec": spec.model_dump(mode="json")}
        row |= {"owner": owner, "state": "queued", "summary": {}, "attempt": 0, "slots": 0}
        with self._engine.begin() as connection:
            connection.execute(studies.insert().values(**row, created_at=now, clocked_at=now, wall_seconds=0))
        return self.get(study_id)

    def get(self, study_id: str) -> Study:
        rows = self._read(studies.select().where(studies.c.id == study_id))
        if not rows:
            raise NotFoundError(f"there is no study {study_id!r}")
        return _study(rows[0])

    def list_studies(self, limit: int, cursor: int | None) -> Page[Study]:
        """Newest first."""
        query = studies.select().order_by(studies.c.position.desc()).limit(limit + 1)
        rows = self._read(query if cursor is None else query.where(studies.c.position <= cursor))
        return Page(
            items=[_study(row) for row in rows[:limit]], next=rows[limit].position if rows[limit:] else None
        )

    def list_trials(self, study_id: str, limit: int, cursor: int | None) -> Page[Trial]:
        study = self.get(study_id)
        query = trials.select().where(trials.c.study_id == study_id, trials.c.number >= (cursor or 0))
        rows = self._read(query.order_by(trials.c.number).limit(limit + 1))
        items = [Trial.model_validate(row.record) for row in rows[:limit]]
        for trial in items:
            if trial.state == "running" and study.state != "running":
                trial.state = "cancelled"  # until a resumed study runs it again
        return Page(items=items, next=rows[limit].number if rows[limit:] else None)

    def cancel(self, study_id: str) -> Study:
        active = sa.and_(studies.c.id == study_id, studies.c.state.in_(ACTIVE))
        self._update(active, state="cancelled", status=None, finished_at=time.time(), **clocked())
        study = self.get(study_id)
        if study.state != "cancelled":
            raise ConflictError(f"study {study_id} has already {study.state}")
        return study

    def resume(self, study_id: str, owner: str) -> Study:
        stopped = sa.and_(studies.c.id == study_id, studies.c.state.in_(("cancelled", "failed")))
        if not self._update(stopped, state="queued", owner=owner, status=None, error=None, finished_at=None):
            state = self.get(study_id).state
            raise ConflictError(
                f"only a cancelled or failed study can be resumed; the state of {study_id} is {state}"
            )
        return self.get(study_id)

    def delete(self, study_id: str) -> None:
        with self._engine.begin() as connection:
            deleted = connection.execute(
                studies.delete().where(studies.c.id == study_id, studies.c.state.not_in(ACTIVE))
            )
        if not deleted.rowcount:
            raise ConflictError(f"study {study_id} is {self.get(study_id).state}; cancel it first")

    def open_studies(self) -> list[OpenStudy]:
        """Oldest first."""
        query = sa.select(*(studies.c[name] for name in OpenStudy.__dataclass_fields__))
        query = query.where(studies.c.state.in_(ACTIVE) | studies.c.job.is_not(None)).order_by(
            studies.c.position
        )
        return [OpenStudy(*row) for row in self._read(query)]

    def launch(self, study: OpenStudy, spec: StudySpec, job: str, slots: int) -> bool:
        """Begin the next attempt, unless the study has changed since it was read."""
        waiting = sa.and_(
            studies.c.id == study.id, studies.c.attempt == study.attempt, studies.c.state == "queued"
        )
        values = {
            "state": "running",
            "status": None,
            "attempt": study.attempt + 1,
            "job": job,
            "slots": slots,
        }
        return self._update(waiting, **values, spec=spec.model_dump(mode="json"), **clocked())

    def requeue(self, study_id: str, attempt: int) -> None:
        """The driver went at some time after it last clocked in, so the time since then does not count."""
        self._update(running(study_id, attempt), state="queued", job=None)

    def fail(self, study_id: str, attempt: int, error: str) -> None:
        active = sa.and_(studies.c.id == study_id, studies.c.attempt == attempt, studies.c.state.in_(ACTIVE))
        self._update(active, state="failed", status=None, error=error, finished_at=time.time())

    def set_waiting(self, study_id: str, reason: str) -> None:
        self._update(sa.and_(studies.c.id == study_id, studies.c.state == "queued"), status=reason)

    def set_slots(self, study_id: str, slots: int) -> None:
        self._update(studies.c.id == study_id, slots=slots)

    def forget_job(self, job: str) -> None:
        self._update(studies.c.job == job, job=None)

    def _read(self, query: sa.Executable) -> list[Any]:
        with self._engine.connect() as connection:
            return list(connection.execute(query))

    def _update(self, condition: sa.ColumnElement[bool], **values: Any) -> bool:
        with self._engine.begin() as connection:
            return connection.execute(studies.update().where(condition).values(**values)).rowcount > 0


def _study(row: Any) -> Study:
    summary = Summary.model_validate(row.summary)
    summary.cost.wall_seconds = row.wall_seconds + (
        time.time() - row.clocked_at if row.state == "running" else 0
    )
    if row.state != "running":
        summary.progress.expected_end = None
    return Study.model_validate({**row._mapping, **dict(summary)})
