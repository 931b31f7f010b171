"""Decides which studies a controller mirrors, and when."""

import logging
import math
import threading
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa
from filelock import FileLock

from tithe.executors.job_log import JobLog
from tithe.logs import EntryFormatter
from tithe.masking import known_secrets, mask
from tithe.reports.export import export_archive
from tithe.settings import Settings
from tithe.store.files import Files, study_files
from tithe.store.schema import studies
from tithe.store.studies import Store
from tithe.tracking.experiment import StudyRuns
from tithe.tracking.server import OutageError, Server

logger = logging.getLogger(__name__)

ROUND_SECONDS, SCAN_SECONDS, LONGEST_WAIT_SECONDS, LOCK_SECONDS = 2, 60, 300, 30
CPU_SHARE = 0.1  # of a core, at most
MIRRORED = "mirrored"  # a study's file, with the time of the last ending that the server has in full
LOG_LAUNCH = 99_999  # so that the mirror's lines come last in a study's log
REMEDY = (
    "The study is unharmed. This controller, `tithe serve` or a later study with that server will catch up"
)


@dataclass
class _Behind:
    """A study that is active, or whose ending its server lacks."""

    id: str
    address: str
    experiment: str
    files: Files
    log: JobLog
    runs: StudyRuns | None = None
    said: str = ""
    failing_since: float = math.inf
    failed_at: float = -math.inf

    def is_due(self, asked_at: float) -> bool:
        """It waits for a quarter of the time that it has been failing, unless it is asked for since."""
        wait = min(max((self.failed_at - self.failing_since) / 4, ROUND_SECONDS), LONGEST_WAIT_SECONDS)
        return asked_at > self.failed_at or time.monotonic() >= self.failed_at + wait

    def say(self, level: int, message: str) -> None:
        """Write to the controller's log and to the study's, unless it is a repeat."""
        if message != self.said:
            self.said = message
            logger.log(level, "%s", mask(message), extra={"study": self.id})
            record = logging.LogRecord(logger.name, level, "", 0, message, None, None)
            self.log.add(EntryFormatter(as_json=True).format(record))
        self.log.save()


class Mirror:
    """Mirrors a controller's own studies as they run, and any that ended while their server was away.

    A `shared` controller is a service. A private one deals only with the servers that its own studies name.
    """

    def __init__(self, store: Store, settings: Settings, controller: str, shared: bool) -> None:
        self._store, self._controller, self._shared = store, controller, shared
        self._home, self._storage = settings.paths, settings.storage_root
        self._behind: dict[str, _Behind] = {}
        self._done: set[tuple[str, float]] = set()  # studies, and their endings that are mirrored
        self._servers: dict[str, Server] = {}
        self._scan_at = 0 if shared else math.inf
        self._lock, self._stopped = threading.Lock(), threading.Event()

    def wake(self) -> None:
        """Look for studies in the next round, since one has been submitted or changed."""
        self._scan_at = 0

    def run(self) -> None:
        """Do rounds until closed."""
        spent = 0.0
        while not self._stopped.wait(max(ROUND_SECONDS, spent / CPU_SHARE)):
            started = time.thread_time()
            self._round(asked_at=-math.inf)
            spent = min(time.thread_time() - started, SCAN_SECONDS * CPU_SHARE)

    def catch_up(self) -> None:
        """Bring every study up to date now, or find that its server fails."""
        self._round(asked_at=time.monotonic())

    def close(self) -> None:
        """Stop. A private controller catches up first, as it will not come back."""
        self._stopped.set()
        if not self._shared:
            self.catch_up()
        for server in list(self._servers.values()):
            server.close()

    def _round(self, asked_at: float) -> None:
        with self._lock:
            try:
                if time.monotonic() >= self._scan_at:
                    self._scan()
            except (sa.exc.SQLAlchemyError, OSError) as error:
                logger.warning("the studies to mirror cannot be read: %s", mask(str(error)))
            for study in list(self._behind.values()):
                if study.is_due(asked_at):
                    self._try(study)

    def _scan(self) -> None:
        self._scan_at = time.monotonic() + SCAN_SECONDS
        rows = self._tracked()
        named = {
            row.spec["tracking"]["mlflow"]
            for row in rows
            if self._shared or row.controller == self._controller
        }
        for row in rows:
            address, experiment = (row.spec["tracking"].get(key) for key in ("mlflow", "experiment"))
            if address not in named or row.id in self._behind or (row.id, row.finished_at) in self._done:
                continue
            files = study_files(self._storage, row.id)
            if files.read(MIRRORED) == repr(row.finished_at).encode():
                self._done.add((row.id, row.finished_at))
            else:
                log = JobLog(files, row.id, LOG_LAUNCH, known_secrets())
                self._behind[row.id] = _Behind(row.id, address, experiment or row.spec["name"], files, log)

    def _tracked(self, *conditions: sa.ColumnElement[bool]) -> list[Any]:
        """The studies that name a server, newest first."""
        # PostgreSQL's JSON operators would fail on any spec that holds a NUL.
        likely = sa.cast(studies.c.spec, sa.Text).contains('"mlflow"')
        query = sa.select(studies.c.id, studies.c.controller, studies.c.finished_at, studies.c.spec).where(
            likely, *conditions
        )
        with self._store.engine.connect() as connection:
            rows = connection.execute(query.order_by(studies.c.position.desc()))
            return [row for row in rows if row.spec.get("tracking")]

    def _try(self, study: _Behind) -> None:
        try:
            self._update(study)
            study.failing_since, study.failed_at = math.inf, -math.inf
        except Exception as error:  # whatever a server sends, the mirror must live on
            now, study.runs = time.monotonic(), None
            alike = [each for each in self._behind.values() if each.address == study.address]
            for each in alike if isinstance(error, OutageError) else [study]:
                each.failing_since, each.failed_at = min(each.failing_since, now), now
                each.say(logging.WARNING, f"MLflow at {study.address} is behind: {error}. {REMEDY}")

    def _update(self, behind: _Behind) -> None:
        (row,) = self._tracked(studies.c.id == behind.id) or [None]
        if row and not row.finished_at and row.controller != self._controller:
            behind.runs = None  # its own controller is mirroring it
            return
        # Controllers that share a home may find the same ended study.
        with FileLock(self._home.lock(f"mlflow-{zlib.crc32(behind.address.encode()):x}"), LOCK_SECONDS):
            if not row:
                self._read_runs(behind).stop()
                del self._behind[behind.id]
                return
            study, trials = self._store.get(behind.id), self._store.all_trials(behind.id)
            runs = behind.runs = behind.runs if behind.runs and study.active else self._read_runs(behind)
            export = partial(export_archive, self._store, behind.files, study.id, bool(study.final))
            runs.update(study, trials, export if trials and not study.active else None)
        behind.say(logging.INFO, f"mirrored to MLflow at {behind.address}/{runs.page}")
        if row.finished_at and not study.active:
            del self._behind[study.id]
            self._done.add((study.id, row.finished_at))
            with suppress(OSError):  # it has no folder unless it ran; a later controller will only look again
                behind.files.write(MIRRORED, repr(row.finished_at).encode())

    def _read_runs(self, study: _Behind) -> StudyRuns:
        if study.address not in self._servers:
            self._servers[study.address] = Server(study.address, trusted=not self._shared)
        return StudyRuns(self._servers[study.address], study.experiment, study.id)
