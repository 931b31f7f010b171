"""Studies through a real `tithe serve`: controller, Ray job, Ray Tune, workers and the selection actor."""

import json

import psutil
import pytest

from tests.bench import Bench
from tests.data_files import encoded, write_parquet
from tests.processes import command_line, eventually, living, tithe
from tests.specs import spec_of
from tests.synthetic import patterns
from tithe.models import notation
from tithe.models.cell_spaces import CELL_SPACES

ONE_SLOT = {"parallel": 1, "gpus": 0}


def troubled(space, **sections):
    search = {"algorithm": "hyperband", "max_epochs": 2, "space": space}
    fields = {"search": search, "final": {"top": 0}, "resources": ONE_SLOT} | sections
    return spec_of(model="user_models:troubled", **fields)


def test_a_study_from_submit_to_export_and_rm(service, tmp_path):
    name = "[red]$(x) 'y'"  # stays text in the terminal and in the job's command
    search = {"algorithm": "dehb", "trials": 9, "min_epochs": 2, "max_epochs": 6}
    spec = {"name": name, "data": "digits", "model": "cnn", "search": search, "final": {"top": 2}}
    spec["subset"] = {"check": False}  # so that every epoch but the first calls the actor
    (tmp_path / "study.json").write_text(json.dumps(spec))
    finished = tithe(service.home, "submit", tmp_path / "study.json", "--watch", "--json")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    study, trials = service.ended(json.loads(finished.stdout)["id"])
    assert study.final.test_accuracy > 0.9
    assert 0 < study.cost.selection_seconds < study.cost.worker_seconds
    assert 0 < study.cost.search_seconds < study.cost.wall_seconds

    searched = [trial for trial in trials if trial.phase == "search"]
    assert any(trial.start_epoch for trial in searched)
    assert all(trial.selections == trial.epochs - max(trial.start_epoch, 1) for trial in searched)
    assert len({trial.selection_actor for trial in searched}) == 1
    assert len({trial.worker.pid for trial in searched}) < len(searched) / 2  # workers are reused

    assert list(service.client.trials_frame(study.id)["config.lr"]) == [each.config["lr"] for each in trials]
    assert name in tithe(service.home, "ls").stdout
    assert f"{study.final.test_accuracy:.2%}" in tithe(service.home, "show", study.id, "--trials").stdout
    log = tithe(service.home, "logs", study.id).stdout
    assert f"study={study.id} trial=3 search, " in log
    assert service.home.token_file.read_text() not in log
    assert tithe(service.home, "export", study.id, tmp_path / "out").returncode == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "config.json",
        "suspects.csv",
        "classes.csv",
        "trials.csv",
        "model.pt2",
        "report.html",
        "study.json",
        "model.json",
        "weights.safetensors",
    }
    assert "is not empty" in tithe(service.home, "export", study.id, tmp_path / "out").stderr
    assert tithe(service.home, "rm", study.id).returncode == 0
    assert not service.folder(study.id).exists()


@pytest.mark.skipif(psutil.cpu_count() < 2, reason="needs two CPUs")
def test_studies_run_side_by_side_queue_and_can_be_cancelled_and_resumed(service, tmp_path):
    client, gate = service.client, tmp_path / "gate"
    space = {"gate": str(gate), "lr": {"choices": [0.01, 0.02]}}
    first, second = (client.submit(troubled(space)).id for _ in range(2))
    too_wide = client.submit(troubled(space, resources={"cpus": psutil.cpu_count(), "gpus": 0})).id
    eventually(lambda: all(list(client.trials(study)) for study in (first, second)))
    assert (client.study(too_wide).state, bool(client.study(too_wide).status)) == ("queued", True)
    client.cancel(too_wide)

    job = [each for each in service.process.children(recursive=True) if first in command_line(each)]
    assert job
    assert client.cancel(first).state == "cancelled"
    eventually(lambda: not living(job))
    gate.touch()
    client.resume(first)
    (resumed, trials), (undisturbed, _) = service.ended(first), service.ended(second)
    assert [(trial.state, trial.attempt) for trial in trials] == [("succeeded", 2)] * 2
    assert resumed.best == undisturbed.best


def test_trouble_in_a_trial_fails_that_trial_alone(service):
    space = {"trouble": {"choices": ["raise", "hang", "none"]}}
    study, trials = service.run(troubled(space, limits={"trial_time": "3s"}, resources={"gpus": 0}))
    errors = {trial.config["trouble"]: trial.error for trial in trials}
    assert "ValueError: this setting is broken" in errors["raise"]
    assert "user_models.py" in errors["raise"]
    assert "limits.trial_time" in errors["hang"]
    hung = next(trial.number for trial in trials if trial.config["trouble"] == "hang")
    eventually(lambda: 'user_models.py", line' in service.log(study.id, hung), seconds=30)
    assert (study.state, study.best.config["trouble"]) == ("succeeded", "none")


STUCK_LOADER = """
import argparse, os, time
from pathlib import Path
from torch.utils.data import DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("--workers", type=int, default=1)
options = parser.parse_args()

def stuck(rows):
    Path(f"{os.getpid()}.pid").touch()
    time.sleep(3600)

def train(config, trial):
    return sum(DataLoader([config["x"]], num_workers=options.workers, collate_fn=stuck))
"""


def test_a_scripts_loader_workers_end_with_a_timeout_and_with_a_cancel(service, tmp_path):
    def loaders():
        return [int(path.stem) for path in tmp_path.glob("*.pid")]

    (tmp_path / "script.py").write_text(STUCK_LOADER)
    spec = {"train": "script:train", "code": str(tmp_path), "direction": "min", "resources": ONE_SLOT}
    spec["search"] = {"algorithm": "hyperband", "max_epochs": 1, "space": {"x": {"choices": [1, 2]}}}
    timed, cancelled = (
        service.client.submit(spec | {"limits": limits}, upload=False).id
        for limits in ({"trial_time": 1}, {})
    )
    assert [trial.failure for trial in service.ended(timed)[1]] == ["timeout"] * 2
    eventually(lambda: len(loaders()) == 3)
    service.client.cancel(cancelled)
    eventually(lambda: not any(map(psutil.pid_exists, loaders())), seconds=30)


def test_what_quick_trials_print_on_either_stream_is_logged_as_their_own(service):
    search = {"trials": 20, "max_epochs": 1, "space": {"lr": {"low": 0.01, "high": 0.1}}}
    study, trials = service.run(spec_of(model="user_models:talking", search=search, resources=ONE_SLOT))
    said = [(entry["trial"], entry["message"]) for entry in service.client.logs(study.id)]
    expected = [(trial.number, f"my rate is {trial.config['lr']}") for trial in trials[:-1] for _ in range(2)]
    assert sorted(each for each in said if each[1].startswith("my rate"))[: len(expected)] == expected


def test_limits_time_ends_a_study_with_the_best_so_far(service):
    search = {
        "max_epochs": 2,
        "space": {"trouble": {"choices": ["hang", "none"]}},
        "start": {"trouble": "none"},
    }
    spec = spec_of(model="user_models:troubled", search=search, resources=ONE_SLOT, limits={"time": "40s"})
    stuck = spec_of(data="user_models:endless", resources=ONE_SLOT, limits={"time": 1})
    lethal = spec_of(data="user_models:lethal", resources=ONE_SLOT)  # here, since a CPU would be idle
    first, second, third = (service.client.submit(each).id for each in (spec, stuck, lethal))
    study, trials = service.ended(first)
    assert "while the data was being prepared" in service.ended(second)[0].error
    assert "preparing the data, the worker process died 4 times" in service.ended(third)[0].error
    assert "in endless" in service.log(second)  # its worker's stack
    assert (study.state, study.status) == ("succeeded", "stopped early by limits.time"), study.error
    assert (study.final.config["trouble"], trials[-1].state) == ("none", "cancelled")


def test_a_study_that_cannot_run_fails_with_the_reason(service, tmp_path):
    study, _ = service.run(spec_of(resources={"cpus": 1024}))
    assert (study.state, "needs 1024 CPUs" in study.error) == ("failed", True)
    (tmp_path / "study.yaml").write_text("data: .\nmodel: cnn")
    finished = tithe(service.home, "submit", tmp_path / "study.yaml", "--watch")
    assert (finished.returncode, "holds no data" in finished.stdout) == (1, True)


TINY = {"channels": 2, "batch_size": 16}
DARTS_PT = TINY | {"algorithm": "darts-pt", "repeats": 1, "epochs": 2, "tune_epochs": 0}
CANDIDATES = TINY | {"trials": 4, "min_epochs": 1, "max_epochs": 3}
CELL_STUDIES = {
    "nas-bench-201": ("glister", DARTS_PT | {"repeats": 3, "tune_epochs": 1, "playoff_epochs": 2}),
    "darts": ("gradmatch", DARTS_PT | {"discretise": "largest-alpha", "order": "second"}),
    "s1": ("facility-location", CANDIDATES | {"algorithm": "evolution", "max_epochs": 1}),
    "s2": ("entropy", CANDIDATES | {"algorithm": "bohb"}),
    "s3": ("random", DARTS_PT),
    "s4": ("full", DARTS_PT),
}


THROUGH_RAY = ["s2"]  # a selection that the actor shares; the recovery tests have it solve others


def cell_sections(name, folder):
    selector, search = CELL_STUDIES[name]
    images = patterns(200, side=12)
    write_parquet(folder / "train.parquet", map(encoded, images.inputs), label=images.labels)
    return {
        "model": None,
        "data": {"source": str(folder), "resize": 8},
        "search": search | {"space": name},
        "subset": {"selector": selector, "fraction": 0.25},
        "final": {"epochs": 2, "config": {"channels": 4, "cells": 3}},
        "resources": ONE_SLOT,
    }


@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=[pytest.mark.slow] * each.startswith("s")) for each in CELL_STUDIES]
)
def test_every_space_and_selector_gives_an_architecture_and_a_network(service, engine, home, tmp_path, name):
    sections = cell_sections(name, tmp_path / "data")
    if name in THROUGH_RAY:
        study, trials = service.run(spec_of(**sections))
        folder = service.folder(study.id)
        assert all(
            trial.selection_actor for trial in trials if trial.phase == "search" and not trial.start_epoch
        )
    else:
        study, trials = (bench := Bench(engine, home, **sections)).finish()
        folder = bench.folder
    assert [trial.error for trial in trials if trial.error] == []
    assert study.state == "succeeded", study.error
    space = CELL_SPACES[name]
    assert all(
        each in space.operations[edge] for edge, each in notation.read(space.family, study.best.architecture)
    )
    assert study.final.architecture == study.best.architecture
    assert study.plan["search"]["cells"] != "auto"
    kept = json.loads((folder / "model/model.json").read_text())
    assert kept["config"].get("auxiliary") == (0.4 if space.family == "darts" else None)
    assert "no_program" not in kept


@pytest.mark.parametrize(("parallel", "width", "threads"), [(2, 512, 2), (2, 8, 1)])
def test_a_lone_finalist_takes_the_cpus_that_it_may_and_can_use(service, parallel, width, threads):
    search = {"space": {"batch_size": 2000, "width": width, "lr": 1e-3}}
    sections = {"search": search, "final": {"epochs": 2}, "resources": {"parallel": parallel, "gpus": 0}}
    study, _ = service.ended(
        service.client.submit(spec_of(model="user_models:counting_threads", **sections)).id
    )
    assert f"threads: {threads}" in tithe(service.home, "logs", study.id).stdout


@pytest.mark.skipif(psutil.cpu_count() < 2, reason="needs two CPUs")
def test_a_second_cpu_that_the_leader_cannot_use_goes_to_a_runner_up(service, tmp_path):
    space = {"batch_size": 2000, "width": 8, "lr": {"choices": [1e-3, 1e-2]}}
    space |= {"meet": str(tmp_path), "pairs": 2}
    search = {"algorithm": "bohb", "space": space, "max_epochs": 1}
    sections = {"search": search, "resources": {"parallel": 2, "gpus": 0}}
    study, trials = service.run(spec_of(model="user_models:meeting", **sections))
    assert study.plan["final"]["top"] == sum(trial.phase == "final" for trial in trials) == 2
    assert len({trial.worker.pid for trial in trials}) == 2, "a worker was ended while it waited"
