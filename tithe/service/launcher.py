"""Turns queued studies into Ray jobs, and keeps the store in step with those jobs.

It remembers nothing between rounds, so a restarted controller simply carries on.
"""

import logging
import shlex
import sys
import threading
import time

from filelock import FileLock, Timeout

from tithe.service.allocation import Demand, allocate
from tithe.service.cluster import Cluster, ClusterError, Node
from tithe.service.store import OpenStudy, Store
from tithe.settings import Home
from tithe.spec.cell_defaults import sized_for
from tithe.spec.study import ResourcesSpec, StudySpec

logger = logging.getLogger(__name__)

SERVICE = "service"  # the owner of every study but those of a `tithe run`
ROUND_SECONDS = 1.0
NODES_FRESH_SECONDS = 10.0


class Launcher:
    def __init__(self, store: Store, cluster: Cluster, home: Home, owner: str) -> None:
        self.owner = owner
        self._store = store
        self._cluster = cluster
        self._home = home
        self._nodes: list[Node] = []
        self._nodes_read_at = -NODES_FRESH_SECONDS
        self._woken = threading.Event()
        self._stopping = False

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()

    def run(self) -> None:
        while not self._stopping:
            self._woken.clear()
            try:
                self._round()
            except Exception:  # a launcher that died would leave every study waiting
                logger.exception("launching failed, and will be tried again")
            self._woken.wait(ROUND_SECONDS)

    def _round(self) -> None:
        try:
            for study in self._store.open_studies():
                if study.owner != self.owner:
                    self._fail_if_abandoned(study)
                elif study.job:
                    self._follow_job(study, study.job)
            if studies := self._own_studies():
                self._share_out(studies)
        except ClusterError as error:
            logger.warning("%s", error)
            for study in self._own_studies():
                self._wait(study, str(error))

    def _own_studies(self) -> list[OpenStudy]:
        """Those that are running or can be. A resumed study waits until its last job has gone."""
        studies = (study for study in self._store.open_studies() if study.owner == self.owner)
        return [
            study
            for study in studies
            if study.state == "running" or (study.state == "queued" and not study.job)
        ]

    def _fail_if_abandoned(self, study: OpenStudy) -> None:
        if study.owner == SERVICE:
            return
        try:
            with FileLock(self._home.lock(study.owner), timeout=0):
                self._store.fail(
                    study.id, study.attempt, "the `tithe run` that began it was killed; it can be resumed"
                )
                if study.job:
                    self._store.forget_job(study.job)
            self._home.lock(study.owner).unlink(missing_ok=True)
        except Timeout:
            pass  # its owner is alive

    def _follow_job(self, study: OpenStudy, job: str) -> None:
        state = self._cluster.job_state(job)
        if state is None:  # it went with an earlier cluster
            self._store.requeue(study.id, study.attempt)
        elif not state.ended:
            if study.state in ("cancelled", "queued"):
                self._cluster.stop(job)
            return
        elif study.state == "running":  # a driver that ends in order has already said how
            self._store.fail(
                study.id, study.attempt, f"the driver ended unexpectedly. {state.message[-2000:]}"
            )
        self._store.forget_job(job)

    def _share_out(self, studies: list[OpenStudy]) -> None:
        if time.monotonic() - self._nodes_read_at > NODES_FRESH_SECONDS:
            self._nodes, self._nodes_read_at = self._cluster.nodes(), time.monotonic()
        requests = []
        for study in studies:
            resources = ResourcesSpec.model_validate(study.spec["resources"])
            demand = Demand.of(resources, self._nodes, study.slots if study.state == "running" else 0)
            if demand.held or any(map(demand.fits, self._nodes)):
                requests.append((study, demand))
            else:
                self._store.fail(study.id, study.attempt, self._too_large(demand))
        shares = allocate(self._nodes, [demand for _, demand in requests])
        for (study, demand), slots in zip(requests, shares, strict=True):
            if not slots:
                self._wait(study, "waiting for earlier studies to free CPUs or GPUs")
            elif study.state == "queued":
                self._launch(study, demand, slots)
            elif slots != study.slots:
                self._store.set_slots(study.id, slots)

    def _too_large(self, demand: Demand) -> str:
        sizes = sorted({f"{node.cpus:g} CPUs and {node.gpus:g} GPUs" for node in self._nodes})
        need = f"{demand.cpus} CPUs and {demand.gpus:g} GPUs"
        return f"resources: a trial needs {need} on one node; nodes have {'; '.join(sizes)}"

    def _wait(self, study: OpenStudy, reason: str) -> None:
        if study.state == "queued" and study.status != reason:
            self._store.set_waiting(study.id, reason)

    def _launch(self, study: OpenStudy, demand: Demand, slots: int) -> None:
        attempt = study.attempt + 1
        job = f"tithe-{study.id}-{attempt}"
        spec = sized_for(StudySpec.model_validate(study.spec), gpu=demand.gpus > 0)
        if not self._store.launch(study, spec, job, slots):
            return
        self._home.study(study.id).mkdir(parents=True, exist_ok=True)
        # -P keeps the cluster's working folder off the import path. The copy of the log outlives the cluster.
        driver = [
            sys.executable,
            "-P",
            "-m",
            "tithe.service.driver",
            study.id,
            str(attempt),
            str(demand.gpus),
        ]
        pipeline = f"{shlex.join(driver)} 2>&1 | tee -a {shlex.quote(str(self._home.log(study.id)))}"
        command = shlex.join(["bash", "-o", "pipefail", "-c", pipeline])
        try:
            self._cluster.submit(job, command, {"TITHE_HOME": str(self._home.root)}, {"study": study.name})
        except ClusterError as error:
            self._store.fail(study.id, attempt, f"Ray did not take the study, which can be resumed: {error}")
