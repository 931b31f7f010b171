"""The mirror, against MLflow's own server."""

import base64
import json
import math
import socket
from contextlib import closing

import pytest

import tithe
from tests.bench import Bench
from tests.mlflow_server import tracking_server
from tests.processes import eventually
from tests.specs import problems_of, spec_of
from tithe.cli.local import private_client
from tithe.executors.inline import run_inline
from tithe.executors.job_log import read_log
from tithe.records.jobs import Job
from tithe.records.measurements import Measurement
from tithe.records.trials import CORRECTED_IDS, FIRST_START_ID, Failure, Outcome
from tithe.settings import Settings
from tithe.store.studies import Store
from tithe.tracking import server
from tithe.tracking.mirror import Mirror
from tithe.tracking.runs import runs_of

SPACE = {"lr": {"low": 0.01, "high": 0.1}}
RUNGS = {"algorithm": "hyperband", "space": SPACE, "trials": 3, "min_epochs": 1, "max_epochs": 3}
LOOP = {"data": None, "model": None, "train": "tests.workers.loops:parabola", "direction": "min"}
SECRET = "s3cret-of-mlflow"


@pytest.fixture(scope="module")
def running_tracker(tmp_path_factory):
    with tracking_server(tmp_path_factory.mktemp("mlflow")) as tracker:
        yield tracker


@pytest.fixture
def tracker(running_tracker, monkeypatch):
    for name in ("URI", "TOKEN", "USERNAME", "PASSWORD"):
        monkeypatch.delenv(f"MLFLOW_TRACKING_{name}", raising=False)
    running_tracker.gate()
    (running_tracker.folder / "requests").write_text("")
    return running_tracker


@pytest.fixture
def mirror(engine, home):
    """Each call is a new controller's, so it knows only what the store and the server hold."""

    def catch_up(shared=True):
        with closing(Mirror(Store(engine), Settings(home=home.root), "test", shared)) as made:
            made.wake()
            made.catch_up()

    return catch_up


def scripted(engine, home, address, **sections):
    """A study whose outcomes the test gives."""
    usual = {"search": RUNGS, "final": {"top": 0}, "tracking": {"mlflow": address}}
    return Bench(engine, home, **LOOP | usual | sections)


def measured(job, **more):
    epochs = range(job.start_epoch + 1, job.epochs + 1)
    return Outcome(
        measurements=[Measurement({"value": job.config["lr"] / each} | more, each) for each in epochs]
    )


def finish(loop):
    while job := loop.next_job():
        loop.record(job, measured(job))
    loop.finish()


def statuses(tracker, study_id):
    parent, children = tracker.runs(study_id)
    return [run["status"] for run in (parent, *children)]


def log_of(bench):
    return "\n".join(entry["message"] for entry in read_log(bench.files, bench.id))


def test_a_service_mirrors_parallel_trials_and_a_winner_that_loads(service, tracker, tmp_path):
    tracking = {"mlflow": f"{tracker.url}/", "experiment": "Team's / digits"}
    study, trials = service.run(spec_of(model="mlp", search=RUNGS, final={"top": 1}, tracking=tracking))
    eventually(lambda: (parent := tracker.runs(study.id)[0]) and parent["status"] == "FINISHED")
    parent, children = tracker.runs(study.id)
    assert [run["status"] for run in children] == ["FINISHED"] * 3
    assert [float(run["params"]["lr"]) for run in children] == [trial.config["lr"] for trial in trials[:3]]
    (winner,) = (run for run in children if run["tags"]["tithe.winner"] == "true")
    own = [each for each in trials if each.config == study.final.config and each.phase == "search"]
    assert tracker.history(winner, "search/loss") == [
        (each.epochs, each.metrics["loss"]) for trial in own for each in trial.measurements
    ]
    assert winner["metrics"]["final/accuracy"] == parent["metrics"]["validation/accuracy"]
    assert parent["metrics"]["test/accuracy"] == study.final.test_accuracy
    assert json.loads(parent["tags"]["tithe.config"]) == study.final.config
    assert (parent["params"]["search.algorithm"], parent["tags"]["mlflow.user"]) == ("hyperband", "admin")
    assert (
        tracker.get("mlflow/experiments/get", experiment_id=parent["experiment_id"]).json()["experiment"][
            "name"
        ]
        == tracking["experiment"]
    )
    assert tithe.load(tracker.download(parent, tmp_path / "export")).config["lr"] == study.final.config["lr"]
    eventually(lambda: f"/runs/{parent['run_id']}" in service.log(study.id))


def test_a_cancel_leaves_nothing_running_and_a_resume_makes_no_duplicates(
    engine, home, tracker, mirror, monkeypatch
):
    monkeypatch.setattr(server, "PAGE_SIZE", 2)
    bench = scripted(engine, home, tracker.url)
    mirror()
    assert statuses(tracker, bench.id) == ["SCHEDULED"]
    (loop := bench.launch()).slots = 2
    first, _ = loop.next_job(), loop.next_job()
    loop.record(first, measured(first))
    mirror()
    assert statuses(tracker, bench.id) == ["RUNNING", "FINISHED", "RUNNING"]
    bench.store.cancel(bench.id)
    mirror()
    assert statuses(tracker, bench.id) == ["KILLED", "FINISHED", "KILLED"]
    for more, configurations in [({}, 3), ({"trials": 2}, 5)]:
        bench.resume(**more)
        finish(bench.launch())
        mirror()
        assert statuses(tracker, bench.id) == ["FINISHED"] * (1 + configurations)
    (parent, children), study = tracker.runs(bench.id), bench.store.get(bench.id)
    assert sorted(point for run in children for point in tracker.history(run, "search/value")) == sorted(
        (each.epochs, each.metrics["value"])
        for trial in bench.store.all_trials(bench.id)
        for each in trial.measurements
    )
    assert parent["metrics"]["validation/value"] == study.best.validation_score
    assert [json.loads(run["params"]["lr"]) for run in children if run["tags"]["tithe.winner"] == "true"] == [
        study.best.config["lr"]
    ]
    tracker.requests()
    mirror()
    assert tracker.requests() == [], "a study that is up to date costs no request"


def test_runs_are_named_as_a_user_counts_starts_and_configurations(engine, home):
    ids = {3: "model", FIRST_START_ID: "start", CORRECTED_IDS + 3: "corrected"}
    trials = [Job(number, "final", each, {}, ids[each], 1, 1).as_trial() for number, each in enumerate(ids)]
    bench = Bench(engine, home)
    names = [run.name for run in runs_of(bench.store.get(bench.id), trials).values()]
    assert names[:3] == ["configuration 3", "start 0", "configuration 3, corrected"]


def test_a_failed_study_ends_its_runs_and_so_does_a_deleted_one(engine, home, tracker):
    bench = scripted(engine, home, tracker.url)
    loop = bench.launch()
    with closing(Mirror(bench.store, Settings(home=home.root), "test", shared=True)) as lasting:
        while job := loop.next_job():
            loop.record(job, Outcome.failed(Failure.EXCEPTION, "no such file"))
        loop.finish()
        lasting.catch_up()
        assert statuses(tracker, bench.id) == ["FAILED"] * 4
        assert "no such file" in tracker.runs(bench.id)[0]["tags"]["tithe.error"]
        bench.resume()  # which drops the failed trials
        bench.launch().next_job()
        lasting.wake()
        lasting.catch_up()
        assert statuses(tracker, bench.id) == ["RUNNING"] * 2
        assert [run["tags"].get("tithe.error", "") for run in tracker.runs(bench.id)[1]] == [""]
        bench.store.cancel(bench.id)
        bench.store.delete(bench.id)
        lasting.catch_up()
    assert statuses(tracker, bench.id) == ["KILLED"] * 2


@pytest.mark.parametrize("route", ["runs/create", "runs/log-batch", "runs/update", "PUT"])
def test_an_answer_that_is_lost_makes_no_duplicates(engine, home, tracker, mirror, route):
    bench = scripted(engine, home, tracker.url, search=RUNGS | {"trials": 1})
    finish(bench.launch())
    tracker.gate(status=503, matching=route, late=True)
    mirror()
    assert "503" in log_of(bench)
    assert route != "PUT" or statuses(tracker, bench.id) == ["FINISHED"] * 2
    tracker.gate()
    mirror()
    assert statuses(tracker, bench.id) == ["FINISHED"] * 2
    parent, (child,) = tracker.runs(bench.id)
    assert [step for step, _ in tracker.history(child, "search/value")] == [1, 2, 3]
    assert (tracker.download(parent, home.root / "export") / "trials.csv").exists()


def test_a_study_outlives_an_outage_and_the_next_one_with_that_server_catches_up(home, tracker):
    def run(**sections):
        with private_client(settings := Settings(home=home.root), launching=False) as (client, controller):
            study = client.submit(spec_of(**LOOP, search={"space": {"lr": 1}}, **sections), upload=False)
            run_inline(controller.store, settings, study.id)
            assert client.study(study.id).fulfilled
            return study.id

    tracker.gate(status=503)
    first = run(tracking={"mlflow": tracker.url})
    tracker.gate()
    run()
    assert tracker.runs(first) == (None, [])
    second = run(tracking={"mlflow": tracker.url})
    assert statuses(tracker, first) == statuses(tracker, second) == ["FINISHED"] * 2


def test_a_silent_server_is_tried_once_for_all_its_studies(engine, home, tracker, mirror, monkeypatch):
    monkeypatch.setattr(server, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        benches = [scripted(engine, home, f"http://127.0.0.1:{silent.getsockname()[1]}") for _ in range(3)]
        mirror()
        assert all("does not answer" in log_of(bench) for bench in benches)
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_running_study_is_left_to_its_own_controller(either_engine, home, tracker):
    Store(either_engine).add(spec_of(**LOOP, name="mlflow", search={"space": {"text": "\0"}}), "test")
    bench = scripted(either_engine, home, tracker.url)
    bench.launch().next_job()
    with closing(Mirror(bench.store, Settings(home=home.root), "another", shared=True)) as another:
        another.catch_up()
        assert tracker.requests() == []
        bench.store.fail(bench.id, 1, "its controller was killed")
        another.catch_up()
    assert statuses(tracker, bench.id) == ["FAILED", "KILLED"]


def test_names_and_sizes_that_mlflow_refuses_are_fitted(engine, home, tracker, mirror):
    space = (
        SPACE
        | {f"key{number}": number for number in range(95)}
        | {"größe": "x" * 900, "a": {"b": {"choices": [[1]]}}}
    )
    bench = scripted(engine, home, tracker.url, search=RUNGS | {"space": space, "trials": 1})
    loop, names = (
        bench.launch(),
        ["top@5", "top#5", "../up", "a//b/", "/", ".", "..", "", "n" * 300, "a/./b", "line\n"],
    )
    metrics = dict.fromkeys([*names, *(f"m{number}" for number in range(270))], 1.0)
    loop.record(job := loop.next_job(), measured(job, **metrics, endless=math.inf))
    mirror()
    parent, (child,) = tracker.runs(bench.id)
    assert len(child["metrics"]) == len(metrics) + 2  # with the objective and the epochs
    assert (child["params"]["größe"], child["params"]["a.b"]) == ("x" * 900, "[1]")
    assert len(parent["params"]) > 100


BASIC = f"Basic {base64.b64encode(f'ada:{SECRET}'.encode()).decode()}"


@pytest.mark.parametrize(
    ("variables", "shared", "sent"),
    [
        ({"TOKEN": SECRET}, False, f"Bearer {SECRET}"),
        ({"TOKEN": SECRET}, True, None),
        ({"TOKEN": SECRET, "URI": "{url}/"}, True, f"Bearer {SECRET}"),
        ({"TOKEN": SECRET, "URI": "{url}/other"}, False, None),
        ({"USERNAME": "ada", "PASSWORD": SECRET, "URI": "{url}"}, True, BASIC),
        ({"URI": "http://ada:" + SECRET + "@{host}"}, True, BASIC),
        ({"URI": "http://ada:" + SECRET + "@127.0.0.1:1"}, True, None),
    ],
)
def test_credentials_go_to_their_own_server_alone_and_are_never_shown(
    engine, home, tracker, mirror, monkeypatch, caplog, capfd, variables, shared, sent
):
    for name, value in variables.items():
        monkeypatch.setenv(f"MLFLOW_TRACKING_{name}", value.format(url=tracker.url, host=tracker.url[7:]))
    bench = scripted(engine, home, tracker.url)
    tracker.gate(status=400)  # whose message quotes the credentials
    mirror(shared=shared)
    assert {authorization for _, authorization in tracker.requests()} == {sent}
    shown = log_of(bench) + caplog.text + capfd.readouterr().err
    assert "it had" in shown
    assert SECRET not in shown
    assert BASIC[6:] not in shown


@pytest.mark.parametrize(
    "address",
    [
        f"http://ada:{SECRET}@host",
        f"http://host?token={SECRET}",
        "sqlite:///mlflow.db",
        "./mlruns",
        "databricks",
        "http://host:port",
        "http://host/#/experiments/1",
        "http://",
    ],
)
def test_only_a_servers_plain_address_is_taken(address):
    (message,) = problems_of(f"data: digits\nmodel: mlp\ntracking: {{mlflow: '{address}'}}").values()
    assert SECRET not in message
    assert ("credentials" if SECRET in address else "tracking server's address") in message
