"""The launcher's patience, against a cluster whose nodes and jobs the test decides."""

import time

import pytest

from tests.specs import spec_of
from tithe.executors.cluster import Cluster, JobState, Node
from tithe.service import launcher
from tithe.settings import Settings
from tithe.store.studies import Store
from tithe.store.writer import StudyWriter


class Scripted(Cluster):
    def __init__(self):
        super().__init__("127.0.0.1", None)
        self.alive, self.jobs = [Node(0, 0)], {}

    def nodes(self):
        return self.alive

    def submit(self, job, *_):
        self.jobs[job] = JobState(False, "", False)

    def job_state(self, job):
        return self.jobs.get(job)

    def stop(self, job):
        self.jobs[job] = JobState(True, "stopped", False)


@pytest.fixture
def rig(engine, home, monkeypatch):
    monkeypatch.setattr(launcher, "NODES_FRESH_SECONDS", -1)
    store, cluster = Store(engine), Scripted()
    return (
        store,
        cluster,
        launcher.Launcher(store, cluster, Settings(home=home.root, autoscale=True), "test")._round,
    )


def test_a_study_waits_for_an_autoscaler_grows_with_it_and_gives_up_by_its_deadline(rig, monkeypatch):
    store, cluster, launch = rig
    study_id = store.add(spec_of(resources={"gpus": 0.5}, limits={"wait": "10m"}), "test").id
    launch()
    assert "needs 1 CPUs and 0.5 GPUs" in store.get(study_id).status
    assert len(cluster.jobs) == 1  # its waiting trial is what an autoscaler sees
    for nodes in (1, 3):
        cluster.alive = [Node(0, 0), *[Node(4, 1)] * nodes]
        launch()
        assert (store.get(study_id).status, store.open_studies()[0].slots) == (None, 2 * 2 * nodes)
    cluster.alive, now = [Node(8, 0)], time.time()
    for seconds, state in [(0, "running"), (599, "running"), (601, "failed")]:
        monkeypatch.setattr(time, "time", lambda seconds=seconds: now + seconds)
        launch()
        assert store.get(study_id).state == state
    assert "None joined within limits.wait" in store.get(study_id).error


def test_a_driver_that_keeps_dying_is_launched_a_bounded_number_of_times(rig):
    store, cluster, launch = rig
    cluster.alive, study_id = [Node(2, 0)], store.add(spec_of(), "test").id
    for _ in range(20):
        launch()
        cluster.jobs = dict.fromkeys(cluster.jobs, JobState(True, "exit code 137", False))
    assert len(cluster.jobs) == 1 + launcher.RELAUNCHES
    assert "exit code 137" in store.get(study_id).error


@pytest.mark.parametrize("cause", ["frozen", "frozen at its start", "slow", "installing", "asleep"])
def test_a_driver_is_replaced_only_if_it_is_frozen(rig, engine, monkeypatch, cause):
    store, cluster, launch = rig
    cluster.alive, study_id = [Node(2, 0)], store.add(spec_of(), "test").id
    launch()
    cluster.jobs = dict.fromkeys(cluster.jobs, JobState(False, "", False, pending=cause == "installing"))
    writer, now = StudyWriter(engine, study_id, attempt=1), time.monotonic()
    for second in range(3 * int(launcher.SILENT_SECONDS)):
        slept = 3600 * (cause == "asleep" and second > 70)
        monkeypatch.setattr(time, "monotonic", lambda later=now + second + slept: later)
        if second in {"frozen": [90], "slow": [100, 150], "asleep": [50, 100, 150]}.get(cause, []):
            writer.heartbeat()
        launch()
    assert (len(cluster.jobs), store.get(study_id).state) == (1 + ("frozen" in cause), "running")
