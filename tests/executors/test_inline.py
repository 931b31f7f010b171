"""`tithe run --inline`."""

import json
import signal
import subprocess

import pytest

from tests.bench import Bench, results
from tests.processes import TITHE, environment, tithe
from tithe.executors.inline import run_inline
from tithe.settings import Settings

NETS = """
import os, sys
from torch import nn

def build(config, data):
    print("ray is imported:", "ray" in sys.modules, flush=True)
    print("visible GPUs:", repr(os.environ.get("CUDA_VISIBLE_DEVICES")))
    if config["pause"] == "debug":
        breakpoint()
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
"""
SEARCH = {"space": {"lr": {"low": 0.01, "high": 0.1}}, "trials": 3, "min_epochs": 1, "max_epochs": 3}


def spec_file(folder, search):
    (folder / "nets.py").write_text(NETS)
    (folder / "study.yaml").write_text(
        json.dumps({"data": "digits", "model": "nets:build", "search": search, "resources": {"gpus": 0}})
    )
    return folder / "study.yaml"


def test_a_debugger_works_in_the_users_code_and_ray_is_never_imported(home, tmp_path):
    spec = spec_file(tmp_path, {"space": {"pause": "debug"}, "min_epochs": 2, "max_epochs": 2})
    run = tithe(home, "run", "--inline", spec, "--json", input="p data.classes * 111\n" + "c\n" * 9)
    assert run.returncode == 0, run.stderr
    assert "1110" in run.stderr
    assert "ray is imported: False" in run.stderr
    assert "visible GPUs: ''" in run.stderr
    study = json.loads(run.stdout)
    assert study["final"]["test_accuracy"] > 0.8
    assert "the study succeeded" in tithe(home, "logs", study["id"]).stdout


def test_ctrl_c_cancels_it(home, tmp_path):
    spec = spec_file(tmp_path, {"space": {"pause": "no"}, "min_epochs": 10_000, "max_epochs": 10_000})
    command = [*TITHE, "run", "--inline", spec, "--json"]
    with subprocess.Popen(
        command, env=environment(home), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        assert any("ray is imported" in line for line in run.stderr)
        run.send_signal(signal.SIGINT)
        output, _ = run.communicate()
    assert (run.returncode, json.loads(output)["state"]) == (130, "cancelled")


def inline(engine, home, **sections):
    bench = Bench(engine, home, model="mlp", **sections)
    run_inline(bench.store, Settings(home=home.root), bench.id)
    return bench.store.get(bench.id), bench.store.all_trials(bench.id)


def test_it_gives_what_one_worker_gives(engine, home):
    _, trials = inline(engine, home, search=SEARCH)
    assert results(trials) == results(Bench(engine, home, model="mlp", search=SEARCH).finish()[1])


@pytest.mark.parametrize(("limit", "failure"), [("time", None), ("trial_time", "timeout")])
def test_limits_hold_between_epochs(engine, home, limit, failure):
    endless = SEARCH | {"trials": 1, "min_epochs": 100_000, "max_epochs": 100_000}
    study, trials = inline(engine, home, search=endless, limits={limit: 1})
    assert study.state == "failed"
    assert f"limits.{limit}" in study.error
    assert {trial.failure for trial in trials} <= {failure}
