"""`limits.wait`, on a cluster that grows from no workers."""

import time

from tests.service.test_launcher import rig  # noqa: F401
from tests.specs import spec_of
from tithe.executors.cluster import JobState


def test_the_wait_begins_only_once_an_autoscaler_can_see_the_studys_demand(rig, monkeypatch):  # noqa: F811
    def states_at(seconds):
        monkeypatch.setattr(time, "time", lambda: now + seconds)
        launch()
        return [store.get(each).state for each in ids]

    (store, cluster, launch), now = rig, time.time()
    ids = [store.add(spec_of(resources={"gpus": 1}, limits={"wait": 100}), "test").id for _ in range(2)]
    assert states_at(0) == ["running", "queued"]
    cluster.jobs = dict.fromkeys(
        cluster.jobs, JobState(False, "", False, pending=True)
    )  # it installs packages
    assert states_at(500) == states_at(1000) == ["running", "queued"]
    cluster.jobs = dict.fromkeys(cluster.jobs, JobState(False, "", False))
    assert states_at(1000) == states_at(1099) == ["running", "queued"]
    assert states_at(1101)[0] == "failed"
    assert states_at(1102)[1] == states_at(1103)[1] == states_at(1202)[1] == "running"
    assert states_at(1204)[1] == "failed"
