"""Trials of several processes, and workers that must be replaced, on a real Ray."""

import psutil
import pytest

from tests.bench import Bench
from tests.processes import eventually
from tests.specs import ROOT, spec_of
from tests.victims import parts

pytestmark = pytest.mark.skipif(psutil.cpu_count() < 2, reason="needs two CPUs")

LOOPS = "tests.workers.parallel_loops"
TWO_RANKS = {"workers": 2, "gpus": 0, "parallel": 1}
RUNGS = {"algorithm": "hyperband", "trials": 2, "min_epochs": 1, "max_epochs": 2, "eta": 2}
RATES = {"lr": {"low": 0.03, "high": 0.05}}


def run(service, **sections):
    study, trials = service.ended(service.client.submit(spec_of(code=str(ROOT), **sections), upload=False).id)
    assert study.state == "succeeded", study.error
    eventually(lambda: not parts(service, "worker"), seconds=30)
    return study, trials


def losses(study, trials):
    return [*(trial.validation_loss for trial in trials), study.final.test_metrics["loss"]]


def test_two_ranks_match_one_process_though_one_is_killed(service, engine, home, tmp_path):
    space = RATES | {"optimizer": "sgd", "batch_size": 64, "mark": str(tmp_path / "killed"), "at": 7}
    sections = {"model": f"{LOOPS}:killing_a_rank", "search": RUNGS | {"space": space}}
    sections |= {"subset": {"selector": "glister", "fraction": 0.25}, "final": {"top": 1, "epochs": 1}}
    study, trials = run(service, resources=TWO_RANKS, **sections)
    assert losses(study, trials) == pytest.approx(losses(*Bench(engine, home, **sections).finish()), rel=1e-3)
    assert [(trial.retries, trial.start_epoch) for trial in trials] == [(0, 0), (0, 0), (1, 1), (0, 0)]
    assert {trial.worker.ranks for trial in trials} == {2}
    assert trials[2].selections


def test_no_rank_is_left_waiting_for_one_that_was_stopped_or_has_failed(service):
    search = RUNGS | {"space": {"lr": 0.1, "trouble": {"choices": ["none", "raise"]}}}
    sections = {"train": f"{LOOPS}:counting_its_own_epochs", "objective": "val_loss", "final": {"top": 0}}
    study, trials = run(service, data=None, model=None, search=search, resources=TWO_RANKS, **sections)
    stopped, failed = sorted(trials[:2], key=lambda trial: trial.config["trouble"])
    assert (stopped.state, stopped.epochs, stopped.retries) == ("succeeded", 1, 0)
    trained = [line for line in service.log(study.id, stopped.number).splitlines() if "has trained" in line]
    assert sorted(trained) == [f"rank {rank} has trained epoch 0" for rank in range(2)]
    assert (failed.failure, failed.retries) == ("exception", 0)
    assert failed.error.startswith("in rank 1: ValueError: this rank is broken")


def test_a_large_finalist_spreads_over_the_idle_workers(service, engine, home):
    space = {"lr": {"choices": [0.001, 0.002]}, "optimizer": "sgd", "batch_size": 256}
    sections = {"model": f"{LOOPS}:large", "final": {"top": 1, "epochs": 1}, "subset": {"selector": "full"}}
    search = {"algorithm": "hyperband", "max_epochs": 1, "space": space}
    study, trials = run(service, search=search, resources={"parallel": 2, "gpus": 0}, **sections)
    assert [trial.worker.ranks for trial in trials] == [1, 1, 2]
    alone = Bench(engine, home, search=search, **sections).finish()
    assert study.final.test_metrics["loss"] == pytest.approx(alone[0].final.test_metrics["loss"], rel=1e-3)


def test_a_worker_whose_gpu_is_poisoned_is_replaced_and_one_without_a_gpu_sees_none(service):
    space = {"poison": {"choices": [False, True]}, "x": {"choices": [1, 2]}}
    search = {"algorithm": "hyperband", "max_epochs": 1, "space": space, "start": {"poison": True, "x": 1}}
    sections = {"train": f"{LOOPS}:asserting_on_the_device", "direction": "min", "final": {"top": 0}}
    _, trials = run(
        service, data=None, model=None, search=search, resources={"parallel": 1, "gpus": 0}, **sections
    )
    assert [trial.failure for trial in trials] == [
        "exception" if t.config["poison"] else None for t in trials
    ]
    assert trials[0].worker.pid not in {trial.worker.pid for trial in trials[1:]}
