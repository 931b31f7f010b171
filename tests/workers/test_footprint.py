"""`parameters` and `latency` in real studies, with each kind of loop."""

import time

import pytest
import torch
from torch import nn

from tests.bench import Bench
from tests.specs import ROOT
from tests.workers import loops
from tithe.cli.views import study_report
from tithe.workers.footprint import Footprint, latency

CPU = torch.device("cpu")
LR = {"low": 0.03, "high": 0.05}
QUICK = {"algorithm": "hyperband", "min_epochs": 1, "max_epochs": 1}
TRAINED = []


def mlp_study(engine, home, **sections):
    space = {"lr": LR, "layers": 1, "hidden": {"choices": [4, 16, 400]}}
    usual = {"model": "mlp", "search": QUICK | {"trials": 5, "space": space}, "subset": {"selector": "full"}}
    return Bench(engine, home, **usual | sections)


def test_the_built_in_loop_trains_no_model_that_is_too_large_and_times_each_shape_once(engine, home):
    sections = {"objective": ["accuracy", "latency"], "constraints": {"parameters": {"max": 2000}}}
    study, trials = mlp_study(engine, home, **sections, final={"top": 2}).finish()
    refused, trained = (
        [each for each in trials if each.refused],
        [each for each in trials if not each.refused],
    )
    assert (study.state, study.progress.trials_done, study.progress.trials_failed) == ("succeeded", 7, 0)
    assert study.progress.trials_refused == len(refused) > 0
    assert {(each.error, each.training_seconds) for each in refused} == {
        ("not trained: parameters 30,010 is above 2,000", 0)
    }
    footprints = {(each.config["hidden"], *each.footprint.values()) for each in trained}
    assert sorted(each[:2] for each in footprints) == [(4, 310), (16, 1210)]
    assert study.pareto[0].trial == study.final.trial
    assert f"{study.pareto[-1].metrics['latency']:.3g} ms" in study_report(study)


@pytest.mark.parametrize(
    ("constraints", "words"),
    [
        ({"parameters": {"min": 1, "max": 9}}, "parameters 310 is above 9"),
        ({"accuracy": {"min": 1}}, "no finalist"),
    ],
)
def test_a_study_with_nothing_feasible_says_so_and_keeps_no_model(engine, home, constraints, words):
    search = QUICK | {"space": {"hidden": {"choices": [4, 5]}, "layers": 1}}
    study, _ = (bench := mlp_study(engine, home, constraints=constraints, search=search)).finish()
    assert (study.state, study.final, bench.files.names("model")) == ("failed", None, [])
    assert words in study.error


def sized(config, trial):
    model = nn.Sequential(nn.LazyLinear(config["width"]), nn.BatchNorm1d(config["width"], affine=False))
    if config["way"] == "named":
        trial.measure(model, torch.zeros(1, 4))
    elif config["way"] == "registered":
        trial.checkpoint(model=model)
    model(loops.sets()[0].tensors[0]).sum().backward()
    TRAINED.append((config["width"], int(model[1].num_batches_tracked)))
    return {"val_loss": 1 / config["width"]} | (
        {"latency": 7, "parameters": 5} if config["way"] == "reported" else {}
    )


def own_study(engine, home, way):
    TRAINED.clear()
    search = {"space": {"width": {"choices": [2, 3, 50]}, "way": way}, "max_epochs": 1}
    sections = {
        "objective": ["val_loss", "latency"],
        "constraints": {"parameters": {"max": 20}},
        "search": search,
    }
    return Bench(engine, home, train=f"{__name__}:sized", data=None, model=None, code=str(ROOT), **sections)


@pytest.mark.parametrize("way", ["named", "registered"])
def test_a_loops_model_is_measured_before_its_first_step_and_left_as_it_was(engine, home, way):
    study, _ = own_study(engine, home, way).finish()
    assert set(TRAINED) == {(2, 1), (3, 1)}
    assert (study.final.metrics["parameters"], study.final.metrics["latency"] > 0) == (15, True)


def test_a_loop_may_report_them_and_is_told_if_it_neither_does_nor_shows_its_model(engine, home):
    study, _ = own_study(engine, home, "reported").finish()
    assert [(each.config["width"], each.metrics["latency"]) for each in study.pareto] == [(50, 7)]
    study, _ = own_study(engine, home, "hidden").finish()
    assert "has no latency, only val_loss. Call trial.measure" in study.error


@pytest.mark.parametrize(("data", "parameters"), [("digits", 610), ("tests.workers.trainers:Rows", 58)])
def test_a_lightning_module_is_measured_by_its_forward(engine, home, data, parameters):
    search = QUICK | {"trials": 1, "space": {"lr": LR, "batch_size": 160}}
    sections = {
        "objective": ["val_loss", "latency"],
        "search": search,
        "final": {"top": 0},
        "code": str(ROOT),
    }
    study, _ = Bench(engine, home, data=data, model="tests.workers.trainers:build", **sections).finish()
    assert (study.best.metrics["parameters"], study.best.metrics["latency"] > 0) == (parameters, True)


def test_latency_counts_the_threads_own_time_and_not_its_waits():
    def call():
        time.sleep(0.004)  # as if other processes had the core
        until = time.thread_time() + 0.003
        while time.thread_time() < until:
            torch.rand(1)

    state = torch.get_rng_state()
    assert 3 <= latency(nn.Identity(), call, CPU) < 7
    assert torch.equal(state, torch.get_rng_state())


def test_frozen_parameters_count_and_tied_ones_count_once():
    layer = nn.Linear(3, 3).requires_grad_(False)
    assert Footprint(["parameters"]).of(nn.Sequential(layer, layer), None, CPU) == {"parameters": 12}
