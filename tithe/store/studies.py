"""Studies and their states. Each change of state is one conditional UPDATE, so races have one winner."""

import re
import secrets
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import sqlalchemy as sa

from tithe.errors import TitheError
from tithe.records.provenance import GitState, Provenance
from tithe.records.studies import Study, StudyState, Summary
from tithe.records.trials import Trial, TrialState
from tithe.records.users import ADMIN
from tithe.spec import StudySpec
from tithe.spec.plan import Plan
from tithe.store.schema import studies, trials
from tithe.store.text import is_servable, storable

ACTIVE = ("queued", "running")
MAX_QUEUED = 1000  # of one owner's, so that nobody can fill the queue for the others
EXTENSION_CANCELLED = "but its extension was cancelled"
EXTENSION_FAILED = "but its extension failed"
STUDY_COLUMNS = [  # that a Study is made from
    *(studies.c[name] for name in Study.model_fields if name in studies.c),
    *studies.c["summary", "position", "attempt", "wall_seconds", "clocked_at"],
]


class NotFoundError(TitheError):
    """There is no such study or user."""


class ConflictError(TitheError):
    """The study is in the wrong state for that, or the name is taken."""


class QueueFullError(TitheError):
    """Too many studies are waiting."""


@dataclass(frozen=True)
class OpenStudy:
    """A study that is waiting, running, or has a job still to be seen off."""

    id: str
    name: str
    spec: dict[str, Any]
    state: StudyState
    status: str | None
    owner: str
    controller: str
    attempt: int
    job: str | None
    slots: int
    gpus: float | None
    crashes: int
    unmet_since: float | None
    finished_at: float | None
    clocked_at: float  # its driver's latest heartbeat

    @property
    def cancelled(self) -> bool:
        return self.state == "cancelled" or self.status == EXTENSION_CANCELLED


def new_study_id() -> str:
    """Draw a random id."""
    return secrets.token_hex(6)


def job_name(name: str, study_id: str, attempt: int) -> str:
    """Name the Ray job of one launch."""
    words = re.findall("[a-z0-9]+", name.lower()[:40])
    return "-".join([*(words or ["study"]), study_id, str(attempt)])


@cache
def trial_form() -> str:
    """Name the fields that a Trial has in this release. A record in that form can be served as it is."""
    return f"{zlib.crc32(repr(Trial.model_json_schema(mode='serialization')).encode()):x}"


def trial_columns(trial: Trial) -> dict[str, Any]:
    """The values that store a trial."""
    record = trial.model_dump(mode="json", exclude={"error"}) | {"error": storable(trial.error)}
    # When it is served, any other needs its error masked, its state checked or its text mended.
    form = trial_form() if trial.succeeded and is_servable(record) else None
    return {"state": trial.state.value, "record": record, "form": form}


def summary_column(summary: Summary) -> dict[str, Any]:
    """Return the value that stores a summary."""
    return summary.model_dump(mode="json", include=set(Summary.model_fields))


def end(
    connection: sa.Connection, study_id: str, condition: sa.ColumnElement[bool], state: str, **values: Any
) -> None:
    """End a study if `condition` holds. One whose extension is unfinished goes back to having succeeded."""
    this = studies.c.id == study_id
    values = {"state": state, "status": None, "finished_at": time.time()} | values
    if not connection.execute(studies.update().where(this, condition).values(values)).rowcount:
        return
    summary = Summary.model_validate(connection.scalar(sa.select(studies.c.summary).where(this)))
    if summary.extension:
        summary.progress.phase = "done"
        status = EXTENSION_CANCELLED if state == "cancelled" else EXTENSION_FAILED
        values = {"state": "succeeded", "status": status, "summary": summary_column(summary)}
        connection.execute(studies.update().where(this).values(values))


def running(study_id: Any, attempt: Any) -> sa.ColumnElement[bool]:
    """Match a study while this launch is running it. Either may be a bound parameter."""
    return sa.and_(studies.c.id == study_id, studies.c.attempt == attempt, studies.c.state == "running")


def clocked() -> dict[str, Any]:
    """Values that bring a study's running time up to now."""
    now = time.time()
    elapsed = sa.case((studies.c.state == "running", now - studies.c.clocked_at), else_=0)
    return {"wall_seconds": studies.c.wall_seconds + elapsed, "clocked_at": now}


class Store:
    """The controller's reads and writes."""

    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        self.dashboard: Callable[[], str | None] = lambda: None  # the Ray dashboard's URL, for studies' links

    def add(
        self,
        spec: StudySpec,
        controller: str,
        study_id: str | None = None,
        key: str | None = None,
        digest: str = "",
        owner: str = ADMIN,
        git: GitState | None = None,
    ) -> Study:
        """If another request of the owner's with the same key got in first, its study is the answer."""
        self._check_queue(owner)
        study_id, now = study_id or new_study_id(), time.time()
        row: dict[str, Any] = {"id": study_id, "name": spec.name, "spec": spec.model_dump(mode="json")}
        row |= {"owner": owner, "keywords": _keywords(spec), **dict(git or GitState())}
        row |= {"controller": controller, "state": "queued", "summary": {}, "attempt": 0, "slots": 0}
        row |= {"plan": Plan.of(spec).model_dump(mode="json"), "request_key": key, "request_digest": digest}
        try:
            with self.engine.begin() as connection:
                connection.execute(
                    studies.insert().values(**row, created_at=now, clocked_at=now, wall_seconds=0)
                )
        except sa.exc.IntegrityError:
            if key and (first := self.submitted_as(owner, key, digest)):
                return first
            raise
        return self.get(study_id)

    def submitted_as(self, owner: str, key: str, digest: str) -> Study | None:
        """The study that this owner submitted with this key, if there is one."""
        query = sa.select(studies.c.id, studies.c.request_digest)
        rows = self.read(query.where(studies.c.request_key == key, studies.c.owner == owner))
        if rows and rows[0].request_digest != digest:
            raise ConflictError(f"that idempotency key was used for a different request, study {rows[0].id}")
        return self.get(rows[0].id) if rows else None

    def get(self, study_id: str) -> Study:
        return as_study(self._row(study_id, *STUDY_COLUMNS)._mapping, self.dashboard())

    def value(self, study_id: str, column: str) -> Any:
        """Read one of a study's columns."""
        return self._row(study_id, studies.c[column])[0]

    def provenance(self, study: Study) -> Provenance:
        """Read what a study was made from."""
        *earlier, latest = self.value(study.id, "software") or [
            {"commit": study.commit, "dirty": study.dirty}
        ]
        return Provenance(**latest, fingerprint=study.data and study.data.fingerprint, earlier=earlier)

    def all_trials(self, study_id: str) -> list[Trial]:
        state, own = self.value(study_id, "state"), trials.c.study_id == study_id
        rows = self.read(sa.select(trials.c.record).where(own).order_by(trials.c.number))
        return [as_trial(record, state) for (record,) in rows]

    def cancel(self, study_id: str) -> Study:
        with self.engine.begin() as connection:
            end(connection, study_id, studies.c.state.in_(ACTIVE), "cancelled", **clocked())
        study = self.get(study_id)
        if study.state != "cancelled" and study.status != EXTENSION_CANCELLED:
            raise ConflictError(f"study {study_id} has already {study.state}")
        return study

    def resume(self, study: Study, controller: str, kept: int, again: Iterable[Trial]) -> Study:
        """Queue it with the plan and summary that `study` now has, unless it has changed since it was read.

        It keeps its first `kept` trials, and those in `again` take the places of the stored ones.
        """
        self._check_queue(study.owner)
        own = trials.c.study_id == study.id
        values: dict[str, Any] = dict.fromkeys(["status", "error", "finished_at", "unmet_since"])
        values |= {"clocked_at": time.time(), "state": "queued", "controller": controller, "crashes": 0}
        values |= {"plan": study.plan, "summary": summary_column(study)}
        unchanged = sa.and_(studies.c.id == study.id, studies.c.state == study.state)
        with self.engine.begin() as connection:
            if not connection.execute(studies.update().where(unchanged).values(values)).rowcount:
                raise ConflictError(f"study {study.id} has just been resumed or deleted")
            connection.execute(trials.delete().where(own, trials.c.number >= kept))
            for trial in again:
                connection.execute(
                    trials.update().where(own, trials.c.number == trial.number), trial_columns(trial)
                )
        return self.get(study.id)

    def delete(self, study_id: str) -> None:
        with self.engine.begin() as connection:
            deleted = connection.execute(
                studies.delete().where(studies.c.id == study_id, studies.c.state.not_in(ACTIVE))
            )
        if not deleted.rowcount:
            raise ConflictError(f"study {study_id} is {self.get(study_id).state}; cancel it first")

    def open_studies(self) -> list[OpenStudy]:
        """Those of the owner whose last launch is longest ago come first, and each owner's oldest first."""
        theirs = studies.alias()
        served = sa.select(sa.func.max(theirs.c.launched_at)).where(theirs.c.owner == studies.c.owner)
        query = sa.select(*(studies.c[name] for name in OpenStudy.__dataclass_fields__))
        query = query.where(studies.c.state.in_(ACTIVE) | studies.c.job.is_not(None)).order_by(
            sa.func.coalesce(served.scalar_subquery(), 0), studies.c.position
        )
        return [OpenStudy(*row) for row in self.read(query)]

    def launch(self, study: OpenStudy, **values: Any) -> bool:
        """Begin the next attempt, unless the study has changed since it was read."""
        waiting = sa.and_(
            studies.c.id == study.id, studies.c.attempt == study.attempt, studies.c.state == "queued"
        )
        values |= {"state": "running", "attempt": study.attempt + 1, "launched_at": time.time()}
        return self._update(waiting, **values, **clocked())

    def requeue(self, study_id: str, attempt: int, crashed: bool = False) -> None:
        """The driver went at some time after its last heartbeat, so the time since then does not count."""
        self._update(
            running(study_id, attempt), state="queued", job=None, crashes=studies.c.crashes + int(crashed)
        )

    def fail(self, study_id: str, attempt: int, error: str) -> None:
        active = sa.and_(studies.c.attempt == attempt, studies.c.state.in_(ACTIVE))
        with self.engine.begin() as connection:
            end(connection, study_id, active, "failed", error=storable(error))

    def set_status(self, study_id: str, status: str | None) -> None:
        self._update(sa.and_(studies.c.id == study_id, studies.c.state.in_(ACTIVE)), status=storable(status))

    def set_unmet(self, study_id: str, since: float | None) -> None:
        self._update(studies.c.id == study_id, unmet_since=since)

    def set_slots(self, study_id: str, slots: int) -> None:
        self._update(studies.c.id == study_id, slots=slots)

    def forget_job(self, job: str) -> None:
        self._update(studies.c.job == job, job=None)

    def read(self, query: sa.Executable, **parameters: Any) -> Sequence[Any]:
        """Run a query, and return its rows."""
        with self.engine.connect() as connection:
            return connection.execute(query, parameters).all()

    def _row(self, study_id: str, *columns: sa.ColumnElement[Any]) -> Any:
        query = sa.select(*columns).where(studies.c.id == study_id)
        if "\0" in study_id or not (rows := self.read(query)):  # PostgreSQL would refuse a NUL
            raise NotFoundError(f"there is no study {study_id!r}")
        return rows[0]

    def _check_queue(self, owner: str) -> None:
        waiting = sa.select(sa.func.count()).where(studies.c.state == "queued", studies.c.owner == owner)
        if self.read(waiting)[0][0] >= MAX_QUEUED:
            raise QueueFullError(f"the queue is full, at {MAX_QUEUED} studies of {owner}'s")

    def _update(self, condition: sa.ColumnElement[bool], **values: Any) -> bool:
        with self.engine.begin() as connection:
            return connection.execute(studies.update().where(condition).values(**values)).rowcount > 0


def as_trial(record: dict[str, Any], study_state: StudyState) -> Trial:
    """A stored trial, as users see it."""
    shown = {"error": storable(record.get("error"))}  # earlier releases masked nothing
    if record["state"] == TrialState.RUNNING and study_state != "running":
        shown["state"] = TrialState.CANCELLED
    return Trial.model_validate(record | shown)


def as_study(row: Mapping[str, Any], dashboard: str | None) -> Study:
    """A stored study, as users see it. The row has the STUDY_COLUMNS."""
    summary = Summary.model_validate(row["summary"])
    summary.cost.wall_seconds = row["wall_seconds"]
    if row["state"] == "running":
        summary.cost.wall_seconds += time.time() - row["clocked_at"]
    else:
        summary.progress.expected_end = None
    job = job_name(row["name"], row["id"], row["attempt"])
    link = f"{dashboard}/#/jobs/{job}" if dashboard and row["attempt"] else None
    texts = {"error": storable(row["error"]), "status": storable(row["status"]), "dashboard": link}
    return Study.model_validate({**row, **dict(summary), **texts})


def _keywords(spec: StudySpec) -> str:
    """Folded here, since SQLite knows only the case of ASCII."""
    words = [spec.name, spec.model, spec.train, spec.objective, spec.search.algorithm, spec.search.space]
    return " ".join(each for each in (*words, *spec.sources) if isinstance(each, str)).casefold()
