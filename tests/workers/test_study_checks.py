"""Keys that nothing reads, and selectors on data or rungs that do not suit them."""

import re
from types import SimpleNamespace

import pytest
from torch import nn

from tests.workers.studies import NETS, refusal, study_of, succeeded, table
from tithe.workers.config_reads import key_patterns
from tithe.workers.runner import JobRunner

RANGE = {"low": 0.1, "high": 0.5}


class Base(nn.Module):
    def __init__(self, settings):
        super().__init__()
        self.settings = settings

    def forward(self, inputs):
        return inputs * self.settings["x_1"]


class Derived(Base):
    def __init__(self, config, data):
        super().__init__(config)
        self.grow(options=config)

    def grow(self, options):
        return options.pop("grown")


def branch(config):
    return config["x_1"] if config["use_x"] else None


def per_layer(config):
    return [config.get(f"x_{layer}") for layer in range(config["depth"])]


def alias(config):
    same = config
    print(config)
    return lambda: "x_1" in same


def helper(config):
    return Derived(config, None)


def unpacked(config):
    return SimpleNamespace(**config)


def copied(config):
    return dict(config)


def iterated(config):
    return list(config.items())


def computed(config):
    return [config[name] for name in "ab"]


def shadowed(config, branch=dict):
    return branch(config)


def through_locals(config):
    return locals()


def reads(function, key):
    return any(re.fullmatch(pattern, key) for pattern in key_patterns(function, 0))


@pytest.mark.parametrize("function", [branch, per_layer, alias, helper, Derived])
def test_keys_are_found_in_every_branch_and_callee(function):
    assert reads(function, "x_1")
    assert not reads(function, "other")


@pytest.mark.parametrize(
    "function", [unpacked, copied, iterated, computed, shadowed, through_locals, lambda config: None, dict]
)
def test_in_doubt_any_key_is_read(function):
    assert reads(function, "other")


@pytest.mark.parametrize(
    ("net", "space", "hook", "advice"),
    [
        ("Headed", {"learning_rate": RANGE}, None, "did you mean lr?"),
        ("Headed", {"haed": {"choices": ["a", "b"]}}, None, "did you mean head?"),
        ("Headed", {"epochs": {"choices": [5, 10]}}, None, "search.max_epochs"),
        ("Headed", {"momentum": RANGE, "optimizer": "adam"}, None, "only sgd has it"),
        ("Headed", {"lr": RANGE}, f"{NETS}:fixed_optimizer", 'read config["lr"] in'),
        ("mlp", {"weight_decay": RANGE}, f"{NETS}:optimizer", 'read config["weight_decay"] in'),
    ],
)
def test_a_searched_key_that_nothing_reads_is_refused(engine, home, net, space, hook, advice):
    error = refusal(study_of(engine, home, net, space, hooks={"optimizer": hook}))
    assert error.startswith(f"search.space.{next(iter(space))}: nothing reads")
    assert advice in error


def test_constants_conditions_and_keys_of_some_optimisers_are_accepted(engine, home):
    space = {
        "note": "a",
        "plain": {"choices": [True, False]},
        "head": {"value": "softmax", "when": {"plain": False}},
    }
    succeeded(
        study_of(
            engine, home, "Headed", space | {"optimizer": {"choices": ["sgd", "adam"]}, "momentum": RANGE}
        )
    )


def test_a_study_that_has_trained_goes_on_despite_an_unread_key(engine, home, monkeypatch):
    bench = study_of(engine, home, "Headed", {"learning_rate": RANGE})
    loop = bench.launch()
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(JobRunner, "_check_study", lambda _: None)
        loop.record(job := loop.next_job(), bench.work(job))
    succeeded(bench, bench.relaunch())


@pytest.mark.parametrize(
    "subset",
    [
        {"per_class": True},
        {"per_class": True, "check": False},
        {"per_class": True, "greedy": "rounds"},
        {"per_class": True, "greedy": "stochastic", "fraction": 0.02},
        {"selector": "gradmatch", "per": "class"},
        {"selector": "facility-location"},
    ],
)
def test_selectors_that_go_by_class_work_in_a_regression(engine, home, tmp_path, subset):
    bench = study_of(engine, home, "Headed", data=table(tmp_path, "regression"), subset=subset)
    assert succeeded(bench).final.test_score < 5


@pytest.mark.parametrize(
    ("sections", "key"),
    [
        ({"subset": {"selector": "entropy"}}, "subset"),
        ({"final": {"pretrain": {"selector": "entropy"}}}, "final.pretrain"),
    ],
)
def test_entropy_is_refused_in_a_regression(engine, home, tmp_path, sections, key):
    bench = study_of(engine, home, "mlp", data=table(tmp_path, "regression"), **sections)
    assert refusal(bench).startswith(f"{key}.selector: entropy needs classes")


def test_every_rung_trains_during_a_warm_start(engine, home):
    search = {"algorithm": "hyperband", "trials": 9, "min_epochs": 1, "max_epochs": 9, "space": {"lr": RANGE}}
    _, trials = study_of(engine, home, "Headed", search=search, subset={"warm_start": 0.5}).finish()
    assert {trial.epochs for trial in trials} >= {1, 3, 9}
    assert all(trial.training_seconds for trial in trials)
