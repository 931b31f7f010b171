"""What `search.algorithm: auto` spends, and what it finds."""

import math
import random
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.search.simulated import BOWL, bowl, run
from tests.specs import spec_of
from tithe.cli.budget import budget_document
from tithe.records.measurements import Measurement
from tithe.records.trials import Outcome
from tithe.search.ranking import contenders
from tithe.search.schedulers.study import StudyScheduler
from tithe.search.simulator import simulate
from tithe.spec.plan import AddedTrials, DataFacts, make_plan


def plan_of(space=BOWL, rows=50_000, seed=0, objective="loss", subset=None, **search):
    spec = spec_of(
        model="a:b", search={"space": space} | search, objective=objective, seed=seed, subset=subset
    )
    return make_plan(spec, DataFacts("classification", False, training_rows=rows), gpu=False)


def searched(trials):
    return [trial for trial in trials if trial.phase == "search"]


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ({}, ("auto", 20, None)),
        ({"algorithm": "Auto", "min_epochs": 2}, ("auto", 20, 2)),
        ({"min_epochs": 2}, ("gp-hyperband", 40, 2)),
        ({"eta": 2, "max_epochs": 2}, ("gp-hyperband", 40, 2)),
    ],
)
def test_it_is_the_default_unless_the_spec_has_a_key_of_brackets(search, expected):
    search = spec_of(search=search).search
    assert (search.algorithm, search.trials, search.min_epochs) == expected


@pytest.mark.parametrize("selector", ["glister", "full"])
@pytest.mark.parametrize("max_epochs", [3, 10, 27, 100])
def test_the_default_search_costs_less_than_its_one_final_training(selector, max_epochs):
    trials = run(plan_of(subset={"selector": selector}, max_epochs=max_epochs, rows=100_000), bowl, workers=2)
    assert [(trial.phase, trial.epochs) for trial in trials[20:]] == [("final", max_epochs)]
    assert 0.7 < sum(trial.length for trial in trials[:20]) / max_epochs < 0.9
    assert all((trial.start_epoch, trial.epochs) == (0, trial.max_epochs) for trial in trials)
    assert trials[20].config in [trial.config for trial in trials[18:20]]


@settings(max_examples=12, deadline=None)
@given(
    trials=st.integers(1, 12),
    rows=st.integers(20, 10**6),
    max_epochs=st.integers(1, 50),
    workers=st.integers(1, 9),
)
def test_any_budget_is_spent_on_runs_that_have_enough_steps(trials, rows, max_epochs, workers):
    done = searched(run(plan_of(rows=rows, trials=trials, max_epochs=max_epochs), bowl, workers))
    assert len(done) == trials
    for trial in done:
        assert trial.epochs <= max_epochs
        assert trial.length == max_epochs or trial.length * math.ceil(rows / 64) > 65


def test_more_trials_buy_more_finalists_and_an_extension_ends_with_long_runs_too():
    assert [plan_of(trials=each).final.top for each in (5, 20, 40, 120, 5000)] == [1, 1, 3, 10, 10]
    assert budget_document(spec_of(search={"trials": 40}))["finalists"] == 3
    plan = plan_of(trials=18).model_copy(update={"extensions": [AddedTrials(at=9, trials=10)]})
    assert [trial.epochs for trial in searched(run(plan, bowl))] == [9] * 6 + [27] * 2 + [9] * 8 + [27] * 2


def test_a_start_is_compared_at_the_longest_runs_length():
    plan = plan_of(start={"a": 1.0, "b": 0.0, "c": 1.0}, rows=2000, trials=10)
    trials = searched(run(plan, bowl))
    assert (trials[0].origin, trials[0].length) == ("start", trials[-1].length)
    assert contenders(trials, plan)[0].origin == "model"


def test_twelve_runs_come_near_a_bowls_bottom():
    plans = [plan_of(seed=seed, trials=12) for seed in range(4)]
    found = [bowl(run(plan, bowl)[-1].config) for plan in plans]
    assert statistics.geometric_mean(found) < 0.015


def winner(plan, metrics, parameters=None):
    def train(job):
        measurements = [Measurement(metrics(job.config), job.epochs)]
        return Outcome(measurements=measurements, seconds=1, parameters=parameters)

    return simulate(StudyScheduler(plan), train, workers=1)[-1].config


def test_the_winner_has_a_lower_rate_than_suits_short_runs_and_a_moderate_decay():
    rate = {"low": 1e-4, "high": 1.0, "log": True}
    space = {"lr": rate, "other": rate, "weight_decay": rate}

    def metrics(config):
        off = (math.log10(config[name] / 0.03) ** 2 for name in ("lr", "other"))
        return {"loss": sum(off) + 0.002 * math.log(config["weight_decay"])}

    found = [winner(plan_of(space, seed=seed, trials=28), metrics) for seed in range(3)]
    assert statistics.geometric_mean(each["lr"] / each["other"] for each in found) < 0.85
    assert all(2e-3 < each["weight_decay"] < 5e-2 for each in found)


DROPOUT = {"a": BOWL["a"], "head_dropout": {"low": 0.0, "high": 0.5}}


@pytest.mark.parametrize(
    ("parameters", "max_epochs", "more"),
    [(10**6, 27, True), (10**6, 4, False), (10**5, 27, False), (None, 27, False)],
)
def test_only_a_model_that_can_overfit_gets_more_dropout_than_suits_short_runs(parameters, max_epochs, more):
    plan = plan_of(DROPOUT, max_epochs=max_epochs)
    found = winner(plan, lambda config: {"loss": config["a"] + 4 * config["head_dropout"]}, parameters)
    assert 0.1 < found["head_dropout"] < 0.25 if more else found["head_dropout"] < 0.05


def test_where_noise_hides_what_dropout_does_the_search_leans_towards_less():
    def chosen(name, seed):
        noise = random.Random(seed)
        plan = plan_of({"a": BOWL["a"], name: DROPOUT["head_dropout"]}, seed=seed, trials=10)
        return winner(plan, lambda config: {"loss": 9 * config["a"] + noise.random()})[name]

    known, other = ([chosen(name, seed) for seed in range(6)] for name in ("dropout", "other"))
    assert statistics.mean(known) < statistics.mean(other) - 0.05


@pytest.mark.parametrize(
    ("algorithm", "rows", "by_loss"), [("auto", 10**5, True), ("auto", 50, False), ("hyperband", 0, True)]
)
def test_short_runs_are_steered_by_their_loss_and_full_ones_by_the_objective(algorithm, rows, by_loss):
    plan = plan_of({"a": BOWL["a"]}, rows, objective="accuracy", algorithm=algorithm, trials=9)
    assert (winner(plan, lambda config: {"loss": config["a"], "accuracy": config["a"]})["a"] < 0.5) == by_loss


def test_a_first_run_of_another_length_does_not_mislead_the_search():
    search = {"space": BOWL, "max_epochs": 6}
    spec = spec_of(
        train="a:b", data=None, model=None, objective="loss", search=search, subset={"selector": "random"}
    )

    def train(job):
        rows = round(job.epochs * (job.fraction or 1) * 10_000)
        return Outcome(measurements=[Measurement({"loss": bowl(job.config)}, job.epochs, rows)], seconds=1)

    trials = simulate(StudyScheduler(make_plan(spec, None, gpu=False)), train, workers=1)
    assert trials[0].length < trials[1].length
    assert bowl(trials[-1].config) < 0.1 * bowl(trials[0].config)
