"""Steps, priors, structured choices, nested and repeated keys, and forbidden combinations."""

import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.search.simulated import plan_of, run
from tests.specs import TESTS, from_text, problems_of, spec_of
from tithe.cli.views import config_line
from tithe.search.searchers.encoding import Encoding
from tithe.spec import StudySpec, parse_spec
from tithe.spec.search import SEARCHERS
from tithe.spec.space import identity

EVERY_FORM = {
    "units": {"low": 32, "high": 250, "step": 32},
    "share": {"low": 0, "high": 0.3, "step": 0.1},
    "rate": {"mean": 1e-3, "std": 1, "log": True},
    "shape": {"choices": [[8], [8, 4], {"kind": "conv", "sizes": [3, 5]}]},
    "net": {
        "depth": {"low": 0, "high": 3},
        "type": {"choices": ["plain", "gated"]},
        "widths": {"low": 4, "high": 64, "log": True, "repeat": "net.depth"},
        "gate": {"bias": {"mean": 0, "std": 1}, "type": "sum", "when": {"net.type": "gated"}},
        "fixed": 7,
    },
    "a.b": {"choices": [1, 2]},
}
FORBIDDEN = [{"net.type": "gated", "net.depth": [0, 1]}, {"share": 0.3}]


@pytest.mark.parametrize("algorithm", SEARCHERS)
def test_every_searcher_keeps_to_every_form(algorithm):
    plan = plan_of(algorithm, EVERY_FORM, trials=60, min_epochs=9, forbidden=FORBIDDEN)
    configs = [trial.config for trial in run(plan, lambda config: -config["share"] + config["net"]["depth"])]
    assert {config["units"] for config in configs} <= set(range(32, 225, 32))
    assert {config["share"] for config in configs} == {0, 0.1, 0.2}
    for config in configs:
        net = config["net"]
        assert (len(net["widths"]), net["fixed"], config["a.b"] in (1, 2)) == (net["depth"], 7, True)
        assert ("gate" in net) == (net["type"] == "gated") <= (net["depth"] > 1)
        assert config["shape"] in EVERY_FORM["shape"]["choices"]


@given(st.lists(st.floats(0, 1), min_size=11, max_size=11))
def test_a_configuration_of_every_form_survives_its_encoding(places):
    encoding = Encoding(plan_of("hyperband", EVERY_FORM).search)
    config = encoding.decode(np.array(places))
    assert config_line(encoding.decode(np.nan_to_num(encoding.encode(config)))) == config_line(config) or (
        abs(config["net"].get("gate", {}).get("bias", 1)) < 1e-9
    )


def test_a_stored_spec_can_be_submitted_again():
    spec = spec_of(model="a:b", search={"space": EVERY_FORM, "forbidden": FORBIDDEN})
    stored = spec.model_dump(mode="json")
    assert StudySpec.model_validate(stored) == spec == parse_spec(stored, TESTS)


def test_a_prior_gives_its_mean_and_deviation_within_what_the_key_accepts():
    space = {
        "momentum": {"mean": 0.9, "std": 0.1},
        "lr": {"mean": 0.01, "std": 0.01},
        "x": {"mean": 5, "std": 2},
    }
    configs = [
        trial.config for trial in run(plan_of("hyperband", space, trials=400, min_epochs=9), lambda _: 1)
    ]
    drawn = [config["x"] for config in configs]
    assert (statistics.mean(drawn), statistics.stdev(drawn)) == pytest.approx((5, 2), abs=0.3)
    assert all(config["momentum"] <= 1 and config["lr"] > 0 for config in configs)


def test_a_small_space_is_tried_once_over_without_what_is_forbidden():
    space = {"a": {"choices": [[1], [True]]}, "b": {"low": 0.0, "high": 1.0, "step": 0.5}}
    trials = run(plan_of("bohb", space, min_epochs=9, forbidden={"b": 1}), lambda _: 1)
    assert len(trials) == len({identity([each.config["a"], each.config["b"]]) for each in trials}) == 4


def test_starts_and_the_finalists_settings_may_be_nested():
    space = {"head": {"width": {"low": 1, "high": 9}, "bias": True}}
    plan = plan_of("hyperband", space, top=1, trials=2, start={"head": {"width": 20}})
    trials = run(plan.with_values("final", config={"head": {"bias": False}}), lambda _: 1)
    assert [each.config["head"] for each in trials if each.origin == "start"][::-1][0] == {
        "width": 20,
        "bias": False,
    }
    assert trials[0].config["head"] == {"width": 20, "bias": True}


@pytest.mark.parametrize(
    ("search", "path", "message"),
    [
        ("space: {x: {min: 0, max: 1}}", "space.x", "must be a constant"),
        ("space: {x: {Low: 0, High: 1}}", "space.x", "must be a constant"),
        ("space: {g: {x: [1, 2], y: {value: 1}}}", "space.g.x", "choices"),
        ("space: {x: {mean: 1}}", "space.x.std", "both mean and std"),
        ("space: {x: {mean: 9, std: 1, low: 0, high: 1}}", "space.x.high", "the mean"),
        ("space: {x: {low: 1, high: 9, step: 2, log: true}}", "space.x.step", "log"),
        ("space: {x: {low: 1, high: 9, step: 20}}", "space.x.step", "high - low"),
        ("space: {x: {choices: [[.nan]]}}", "space.x.choices.0", "finite"),
        ("space: {x: {low: 1, high: 9, repeat: dept}, depth: 2}", "space.x.repeat", "depth"),
        ("space: {x: {low: 1, high: 9, repeat: n}, n: {low: 0.0, high: 1.0}}", "space.x.repeat", "whole"),
        ("space: {optimizer: {lr: {value: 0.1}}}", "space.optimizer.lr", "another name"),
        ("space: {x: {choices: [1, 2]}}, forbidden: {x: 3}", "forbidden.0.x", "never takes"),
        ("space: {x: {choices: [1, 2]}}, forbidden: [{x: 1}, {x: 2}]", "forbidden", "no configuration"),
    ],
)
def test_a_mistake_is_named(search, path, message):
    assert message in problems_of(f"{{data: digits, model: 'a:b', search: {{{search}}}}}")[f"search.{path}"]


def test_momentum_may_reach_1():
    assert from_text("{data: digits, model: mlp, search: {space: {momentum: {low: 0, high: 1}}}}")
