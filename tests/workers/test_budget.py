"""DARTS-PT under bounds on `parameters` and `latency`."""

import math
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from tests.bench import Bench
from tests.specs import ROOT
from tests.synthetic import pattern_data, through_a_file
from tests.workers.studies import refusal, succeeded, table
from tests.workers.test_choices import DARTS_PT, NETS
from tithe.models.build import build_model
from tithe.models.choice_supernet import ChoiceSupernet
from tithe.nas import Choice, choose
from tithe.selectors.baselines import Random
from tithe.workers.errors import RefusedError
from tithe.workers.footprint import count_all_parameters
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.budget import Budget, Limits
from tithe.workers.trainables.darts_pt import DartsPt
from tithe.workers.trial import Controls, TrialContext

THREE = st.lists(st.integers(1, 9), min_size=3, max_size=3)


def limits(build, least, most):
    return Limits(
        {"parameters": (least, most)},
        lambda config: {"parameters": count_all_parameters(build(config))},
        lambda metrics: None if least <= metrics["parameters"] <= most else "outside",
    )


@given(st.tuples(THREE, THREE, THREE), st.tuples(THREE, THREE, THREE), st.integers(0, 20), st.integers(0, 9))
def test_it_takes_the_least_regret_of_all_architectures_within_the_bounds(sizes, losses, least, span):
    def network():
        outer, inner, beside = ([nn.PReLU(size) for size in each] for each in sizes)
        outer[1] = nn.Sequential(outer[1], Choice(dict(enumerate(inner)), "inner"))
        return nn.Sequential(
            Choice(dict(enumerate(outer)), "outer"), Choice(dict(enumerate(beside)), "beside")
        )

    def regret(options):
        return sum(
            regrets[name][each] - min(regrets[name].values())
            for name, each in model.architecture(options).items()
        )

    model = ChoiceSupernet(network())
    regrets = {name: dict(enumerate(each)) for name, each in zip(model.options, losses, strict=True)}
    bounds = limits(lambda config: choose(network(), config["architecture"]), least, least + span)
    budget = Budget(model, bounds, {})
    every = (dict(zip(regrets, each, strict=True)) for each in product(range(3), repeat=3))
    if allowed := [each for each in every if not bounds.objection(budget.metrics(each))]:
        assert (best := budget.best(regrets)) in allowed
        assert regret(best) == min(map(regret, allowed))
    else:
        with pytest.raises(RefusedError, match="no architecture meets"):
            budget.best(regrets)


def test_costs_that_do_not_add_up_are_caught_by_measuring_the_answer():
    model = ChoiceSupernet(nn.Sequential(*(Choice({1: nn.ReLU(), 2: nn.ReLU()}, name) for name in "abc")))
    bounds = limits(lambda config: nn.PReLU(math.prod(config["architecture"].values())), -math.inf, 3)
    regrets = {name: {1: loss, 2: 0} for name, loss in zip("abc", (1, 3, 2), strict=True)}
    assert Budget(model, bounds, {}).best(regrets) == {"a": 1, "b": 2, "c": 1}


@pytest.mark.parametrize(
    ("space", "family", "most", "method"),
    [
        ("nas-bench-201", "nas-bench-201", 5400, {}),
        ("nas-bench-201", "nas-bench-201", 5400, {"discretise": "largest-alpha"}),
        pytest.param("s2", "darts", 4700, {}, marks=pytest.mark.slow),
    ],
)
def test_a_cell_is_projected_within_the_bound_also_when_its_search_is_continued(space, family, most, method):
    data, sizes = pattern_data(rows=100), {"channels": 4, "cells": 1 if family == "nas-bench-201" else 3}
    bounds = limits(lambda config: build_model(family, config | sizes, data.info), -math.inf, most)
    recipe = Recipe(space, sizes | {"tune_epochs": 0} | method, Random(0.5), 1, seed=0)

    def found(bounds, stop=None):
        run, moment = DartsPt(recipe.config, TrialContext(recipe, data, None, Controls(limits=bounds))), 0
        while not run.finished:
            run.advance()
            if (moment := moment + 1) == stop:
                (trial := TrialContext(recipe, data, None, run.trial.controls)).load_state_dict(
                    through_a_file(run.trial.state_dict())
                )
                run = DartsPt(recipe.config, trial)
        return {"architecture": run.architecture}

    bounded = found(bounds, stop=5)
    assert bounds.measure(bounded)["parameters"] <= most < bounds.measure(found(None))["parameters"]
    assert family == "darts" or bounded == found(bounds)


@pytest.fixture
def bench(engine, home, tmp_path):
    return lambda constraints: Bench(
        engine,
        home,
        model=f"{NETS}:nested",
        code=str(ROOT),
        data=table(tmp_path, "classification"),
        search=DARTS_PT,
        constraints=constraints,
        final={"top": 0, "config": {"width": 16}},
    )


def test_a_study_bounds_the_network_that_its_finalist_would_have(bench):
    """At that width, one layer makes 418 parameters and two make 722."""
    succeeded(made := bench({"parameters": {"min": 200, "max": 500}, "latency": {"max": 1000}}))
    for trial in made.store.all_trials(made.id):
        assert (trial.architecture["depth"], trial.metrics["parameters"]) == (1, 418)
        assert trial.metrics["latency"] > 0


def test_a_cell_that_is_searched_small_is_judged_at_its_final_size(engine, home):
    search = {"algorithm": "bananas", "space": "nas-bench-201", "trials": 2, "max_epochs": 1, "channels": 2}
    sections = {"search": search, "constraints": {"parameters": {"max": 130_000}}, "final": {"top": 0}}
    _, trials = (made := Bench(engine, home, model=None, **sections)).finish()
    for trial in trials:
        final = build_model("nas-bench-201", trial.config | made.spec.final.config, made.splits.info)
        assert trial.metrics["parameters"] == count_all_parameters(final)
        assert trial.succeeded == (trial.metrics["parameters"] <= 130_000)
    assert len(trials) > 2


def test_bounds_that_no_architecture_meets_are_refused_before_any_training(bench):
    assert "In the nearest, parameters 114 is above 100" in refusal(bench({"parameters": {"max": 100}}))
