"""The store and a driver's writes, on SQLite and on PostgreSQL."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.bench import Bench, results
from tests.specs import spec_of
from tithe.errors import TitheError
from tithe.executors.cluster import Cluster, Node
from tithe.executors.ray_job import driver_command, runtime_environment
from tithe.records.jobs import Job
from tithe.records.studies import Summary
from tithe.records.trials import TrialState
from tithe.service.launcher import check_shared
from tithe.service.metrics import scrape
from tithe.settings import Settings
from tithe.store.schema import connect, metadata
from tithe.store.studies import Store
from tithe.store.writer import StudyWriter, SupersededError


@pytest.fixture
def engine(either_engine):
    return either_engine


def test_controllers_that_start_together_build_the_schema_once(empty_store):
    script = "from tithe.store.schema import *; migrate(connect(Settings()))"
    starts = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [start.wait() for start in starts] == [0] * 3
    with connect(Settings()).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_of_many_launches_one_wins_and_only_its_driver_can_write(engine):
    store, spec = Store(engine), spec_of()
    study_id = store.add(spec, "test").id
    (waiting,) = store.open_studies()
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda job: store.launch(waiting, job=job, slots=1), "abcdefgh")) == 1
    first = StudyWriter(engine, study_id, 1)
    first.add(trial := Job(0, "search", 0, {}, "random", 1, 1).as_trial(), None)
    store.requeue(study_id, 1)
    store.launch(store.open_studies()[0], job="next", slots=1)
    for write in (
        first.heartbeat,
        lambda: first.update(trial, None),
        lambda: first.finish(Summary(), None, None),
    ):
        with pytest.raises(SupersededError):
            write()
    second = StudyWriter(engine, study_id, 2)
    second.update(trial.model_copy(update={"state": TrialState.FAILED, "error": "a\0b\udc80"}), None)
    second.finish(Summary(), "a\0b\udc80", None)
    assert (store.get(study_id).error, [each.error for each in second.trials()]) == ("ab?", ["ab?"])


def test_a_study_is_resumed_measured_and_deleted(engine, home):
    sections = {
        "model": "mlp",
        "search": {"trials": 3, "min_epochs": 2, "max_epochs": 6},
        "final": {"top": 0},
    }
    other, expected = Bench(engine, home, **sections).finish()
    bench = Bench(engine, home, **sections)
    loop = bench.launch()
    loop.record(job := loop.next_job(), bench.work(job).updated(selections=2, selection_seconds=1))
    loop.next_job()
    metrics = scrape(engine).decode().splitlines()
    assert {
        'tithe_studies{state="running"} 1.0',
        'tithe_trials{state="running"} 1.0',
        'tithe_trials{state="succeeded"} 5.0',
        f'tithe_selection_latency_seconds{{quantile="0.5",study="{bench.id}"}} 0.5',
        "tithe_queue_wait_seconds 0.0",
    } <= set(metrics)
    assert results(bench.finish(bench.relaunch())[1]) == results(expected)
    bench.store.delete(bench.id)
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT DISTINCT study_id FROM trials").all() == [(other.id,)]


def test_remote_workers_need_postgresql_and_shared_storage():
    nodes, database = [Node(1, 0), Node(1, 0, "192.0.2.7")], {"database_url": "postgresql://db/tithe"}
    check_shared(nodes[:1], Settings())
    check_shared(nodes, Settings(**database, storage="s3://bucket"))
    for given, lacking in [(database, "TITHE_STORAGE"), ({"storage": "/shared"}, "TITHE_DATABASE_URL")]:
        with pytest.raises(TitheError, match=rf"192\.0\.2\.7 is another machine.* Set {lacking}"):
            check_shared(nodes, Settings(**given))


def test_a_job_is_told_where_the_store_is_but_not_its_password():
    settings = Settings(database_url="postgresql://tithe:hunter22@db/tithe", token="opensesame")
    environment = runtime_environment(spec_of(), settings, cluster := Cluster("127.0.0.1", "raytoken"))
    command = driver_command(spec_of(), settings, cluster, "study", 1, 0)
    assert ("tithe@db/tithe" in command, "db/tithe" in str(environment)) == (True, False)
    assert not [word for word in ("hunter22", "opensesame", "raytoken") if word in f"{command} {environment}"]
