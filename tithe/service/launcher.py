"""Turns queued studies into Ray jobs, and keeps the store in step with those jobs.

Between rounds it remembers only drivers' heartbeats, so a restarted controller simply carries on.
"""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from filelock import FileLock, Timeout

from tithe.errors import TitheError
from tithe.executors.cluster import Cluster, ClusterError, Node
from tithe.executors.ray_job import driver_command, runtime_environment
from tithe.executors.watchdog import SILENT_SECONDS
from tithe.service.access import JOB_VARIABLES
from tithe.service.allocation import Demand, allocate
from tithe.settings import Settings
from tithe.spec.study import ResourcesSpec, StudySpec
from tithe.store.files import STORAGE_MARKER, study_files
from tithe.store.model_files import publish
from tithe.store.studies import NotFoundError, OpenStudy, Store, job_name

logger = logging.getLogger(__name__)

SERVICE = "service"  # the controller of every study but those of a `tithe run`
ROUND_SECONDS = 1.0
NODES_FRESH_SECONDS = 3.0
EXIT_SECONDS = 20  # for a driver whose study has ended
PAUSE_SECONDS = 5  # a longer gap between rounds may be the machine's sleep, which silenced drivers too
IMPORT_SECONDS = 60  # more patience, before a driver's first heartbeat
RELAUNCHES = 5  # with no trial finished in between


def fail_abandoned(store: Store, settings: Settings, study: OpenStudy) -> None:
    """Fail a study, unless the controller that launches it is alive or is one that comes back."""
    if study.controller == SERVICE:
        return
    try:
        with FileLock(lock := settings.paths.lock(study.controller), timeout=0):
            store.fail(study.id, study.attempt, "the `tithe run` that began it was killed; it can be resumed")
            if study.job:
                _close_job(store, settings, study.id, study.job)
        lock.unlink(missing_ok=True)
    except Timeout:
        pass


def _close_job(store: Store, settings: Settings, study_id: str, job: str) -> None:
    """Its driver has gone, perhaps between recording a model and moving its files into place."""
    with suppress(OSError, NotFoundError):  # an export finds the files either way
        publish(study_files(settings.storage_root, study_id), store.get(study_id).final)
    store.forget_job(job)


def check_shared(nodes: list[Node], settings: Settings) -> None:
    """Refuse a cluster whose other machines could not reach the store or the storage."""
    lacking = [] if settings.database_url else ["TITHE_DATABASE_URL to a PostgreSQL database"]
    lacking += [] if settings.storage else ["TITHE_STORAGE to a shared volume or an s3:// address"]
    if lacking and (remote := next((node for node in nodes if node.remote), None)):
        raise TitheError(
            f"the Ray node at {remote.address} is another machine, "
            "which cannot use SQLite or a folder on this one. "
            f"Set {' and '.join(lacking)}"
        )


@dataclass
class _Silence:
    """How long a driver has had no heartbeat, by this process's clock: other nodes' may differ."""

    heartbeat: float
    checked_at: float
    seconds: float


class Launcher:
    """Launches one controller's studies, shares out the cluster, and replaces drivers that die or freeze."""

    def __init__(self, store: Store, cluster: Cluster, settings: Settings, controller: str) -> None:
        self._controller = controller
        self._store = store
        self._cluster = cluster
        self._settings = settings
        self._nodes: list[Node] = []
        self._nodes_read_at = -NODES_FRESH_SECONDS
        self._woken = threading.Event()
        self._stopping = False
        self._silences: dict[str, _Silence] = {}  # by job

    def wake(self) -> None:
        """Begin the next round now."""
        self._woken.set()

    def stop(self) -> None:
        """Have `run` return after this round."""
        self._stopping = True
        self.wake()

    def run(self) -> None:
        """Do a round every second, until stopped."""
        while not self._stopping:
            self._woken.clear()
            try:
                self._round()
            except Exception:  # a launcher that died would leave every study waiting
                logger.exception("launching failed, and will be tried again")
            self._woken.wait(ROUND_SECONDS)

    def _round(self) -> None:
        try:
            self._cluster.revive()
            for study in self._store.open_studies():
                if study.controller != self._controller:
                    fail_abandoned(self._store, self._settings, study)
                elif study.job:
                    self._follow_job(study, study.job)
            if studies := self._own_studies():
                self._share_out(studies)
        except ClusterError as error:
            logger.warning("%s", error)
            for study in self._own_studies():
                self._set_status(study, str(error))

    def _own_studies(self) -> list[OpenStudy]:
        """Those that are running or can be. A resumed study waits until its last job has gone."""
        studies = (study for study in self._store.open_studies() if study.controller == self._controller)
        return [
            study
            for study in studies
            if study.state == "running" or (study.state == "queued" and not study.job)
        ]

    def _follow_job(self, study: OpenStudy, job: str) -> None:
        state = self._cluster.job_state(job)
        if state is None:  # it went with an earlier cluster
            self._store.requeue(study.id, study.attempt)
        elif not state.ended:
            lingering = study.finished_at and time.time() - study.finished_at > EXIT_SECONDS
            frozen = study.state == "running" and not state.pending and self._is_frozen(study, job)
            if lingering or frozen or study.state == "queued" or study.cancelled:
                self._cluster.stop(job)
            return
        elif state.hopeless:
            self._store.fail(
                study.id,
                study.attempt,
                f"its packages could not be installed. {state.message[-3000:]}",
            )
        elif study.state == "running":  # a driver that ends in order has already said how
            self._relaunch(study, study.attempt, state.message)
        self._silences.pop(job, None)
        _close_job(self._store, self._settings, study.id, job)

    def _is_frozen(self, study: OpenStudy, job: str) -> bool:
        silence, now = self._silences.get(job), time.monotonic()
        if not silence or silence.heartbeat != study.clocked_at:
            self._silences[job] = _Silence(study.clocked_at, now, 0 if silence else -IMPORT_SECONDS)
            return False
        before, silence.seconds = (
            silence.seconds,
            silence.seconds + min(now - silence.checked_at, PAUSE_SECONDS),
        )
        silence.checked_at = now
        if before <= SILENT_SECONDS < silence.seconds:
            logger.warning("its driver has been silent for %d s", SILENT_SECONDS, extra={"study": study.id})
        return silence.seconds > SILENT_SECONDS

    def _relaunch(self, study: OpenStudy, attempt: int, cause: str) -> None:
        if study.crashes >= RELAUNCHES:
            self._store.fail(
                study.id, attempt, f"the driver ended {RELAUNCHES + 1} times in a row. {cause[-2000:]}"
            )
        else:
            logger.warning("its driver ended, and will be launched again", extra={"study": study.id})
            self._store.requeue(study.id, attempt, crashed=True)

    def _share_out(self, studies: list[OpenStudy]) -> None:
        if time.monotonic() - self._nodes_read_at > NODES_FRESH_SECONDS:
            self._nodes, self._nodes_read_at = self._cluster.nodes(), time.monotonic()
        try:
            check_shared(self._nodes, self._settings)
        except TitheError as error:
            for study in studies:
                self._store.fail(study.id, study.attempt, str(error))
            return
        demands = {study.id: self._demand(study) for study in studies}
        met = [study for study in studies if demands[study.id].placed_among(self._nodes)]
        shares = dict(
            zip(
                [study.id for study in met],
                allocate(self._nodes, [demands[study.id] for study in met]),
                strict=True,
            )
        )
        # An autoscaler adds nodes only for waiting trials, so one study at a time may ask for more.
        may_ask = not self._cluster.private and all(
            shares.get(each.id) for each in studies if each.state == "running"
        )
        for study in studies:
            demand, slots, status = demands[study.id], shares.get(study.id, 0), None
            if study.id not in shares:
                if not (status := self._wait_for_node(study, demand)):
                    continue
            elif study.unmet_since:
                self._store.set_unmet(study.id, None)
            if self._settings.autoscale and len(studies) == 1:
                slots = int(min(2 * slots, demand.wanted))
            if not slots and study.state == "queued" and may_ask and (status or self._settings.autoscale):
                slots, may_ask = 1, False
            if not slots:
                status = status or "waiting for earlier studies to free CPUs or GPUs"
            if study.state == "queued" and slots:
                self._launch(study, demand, slots, status)
                continue
            self._set_status(study, status)
            if study.state == "running" and max(slots, 1) != study.slots:
                self._store.set_slots(study.id, max(slots, 1))

    def _demand(self, study: OpenStudy) -> Demand:
        """`gpus: auto` is settled at a launch, and holds until the next."""
        running, usual = study.state == "running", self._settings.gpus
        auto = study.gpus if running and study.gpus is not None else usual
        auto = float(any(node.gpus for node in self._nodes)) if auto is None else auto
        return Demand.of(ResourcesSpec.model_validate(study.spec["resources"]), auto, running, study.owner)

    def _wait_for_node(self, study: OpenStudy, demand: Demand) -> str | None:
        """The study's status, or None if it has waited too long and failed."""
        sizes = sorted({f"{node.cpus:g} CPUs and {node.gpus:g} GPUs" for node in self._nodes})
        reason = (
            f"a trial needs {demand.cpus} CPUs and {demand.gpus:g} GPUs on one node"
            f"{f' for each of its {demand.workers} workers' if demand.workers > 1 else ''}; "
            f"nodes have {'; '.join(sizes)}"
        )
        patience, since = study.spec["limits"]["wait"], study.unmet_since or time.time()
        has_asked = study.job in self._silences  # an autoscaler sees no demand until the driver runs
        if self._cluster.private or time.time() - since >= patience:  # a private Ray never grows
            waited = "" if self._cluster.private else f". None joined within limits.wait ({patience:g} s)"
            self._store.fail(study.id, study.attempt, f"resources: {reason}{waited}")
            return None
        if has_asked and not study.unmet_since:
            self._store.set_unmet(study.id, since)
        return f"waiting up to {patience:g} s for a node: {reason}"

    def _set_status(self, study: OpenStudy, status: str | None) -> None:
        if study.status != status:
            self._store.set_status(study.id, status)

    def _launch(self, study: OpenStudy, demand: Demand, slots: int, status: str | None) -> None:
        attempt, files = study.attempt + 1, study_files(self._settings.storage_root, study.id)
        job = job_name(study.name, study.id, attempt)
        spec = StudySpec.model_validate(study.spec)
        values = {"job": job, "slots": slots, "gpus": demand.gpus, "status": status}
        if not self._store.launch(study, **values):
            return
        try:
            files.create()
            files.write(STORAGE_MARKER, b"")
            self._settings.paths.reserve_space()
            command = driver_command(spec, self._settings, self._cluster, study.id, attempt, demand.gpus)
            environment = runtime_environment(spec, self._settings, self._cluster)
            environment["env_vars"] |= JOB_VARIABLES
            self._cluster.submit(job, command, environment, {"study": study.name})
        except ClusterError as error:
            self._relaunch(study, attempt, f"Ray did not take the study: {error}")
        except OSError as error:
            self._settings.paths.release_space()
            self._store.fail(
                study.id, attempt, f"the study's storage cannot be written: {error.strerror or error}"
            )
