"""Several objectives and constraints: the spec's keys, and every algorithm in the simulator."""

import itertools
import math
import statistics
import subprocess
import sys

import moocore
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.search.test_schedulers import Checked
from tests.specs import ROOT, from_text, problems_of, spec_of
from tithe.records.measurements import Measurement
from tithe.records.trials import Failure, Outcome, TrialState
from tithe.search.feasibility import nothing_feasible
from tithe.search.pareto import pareto_order
from tithe.search.ranking import pareto_front
from tithe.search.schedulers.study import StudyScheduler
from tithe.search.simulator import simulate
from tithe.spec.constraints import broken
from tithe.spec.plan import DataFacts, make_plan
from tithe.spec.search import SEARCHERS

DIGITS, LOOP = "data: digits\nmodel: mlp\n", "train: a:b\nsearch: {space: {a: 1}}\n"
SPACE = {"width": {"low": 1, "high": 1000, "log": True}, "a": {"low": 0.0, "high": 1.0}}
BOTH = ["accuracy", "parameters"]


@pytest.mark.parametrize(
    ("text", "score", "direction", "objectives"),
    [
        (DIGITS + "objective: [Accuracy, LATENCY]", "accuracy", None, {"accuracy": "max", "latency": "min"}),
        (
            DIGITS + "objective: [parameters, macro_f1]",
            "macro-f1",
            None,
            {"parameters": "min", "macro-f1": "max"},
        ),
        (DIGITS + "objective: [loss]", "loss", None, {}),
        (
            DIGITS + "objective: latency\nconstraints: {accuracy: {min: 0.9}}",
            "accuracy",
            None,
            {"latency": "min"},
        ),
        (
            DIGITS + "objective: [loss, a:b]\ndirection: [min, max]",
            "a:b",
            "max",
            {"loss": "min", "a:b": "max"},
        ),
        (
            LOOP + "objective: [val_loss, Joules]\ndirection: [null, MIN]",
            "val_loss",
            "min",
            {"val_loss": "min", "Joules": "min"},
        ),
        (LOOP + "objective: latency", "latency", "min", {}),
    ],
)
def test_a_list_of_objectives_has_one_score_and_survives_being_posted(text, score, direction, objectives):
    spec = from_text(text)
    assert (spec.objective, spec.direction, list(spec.objectives.items())) == (
        score,
        direction,
        list(objectives.items()),
    )
    assert (spec.search.trials, spec.final.top) == ((40, 4) if objectives else (20, "auto"))
    assert from_text(spec.model_dump_json()) == spec


@pytest.mark.parametrize(
    ("text", "path", "words"),
    [
        (DIGITS + "objective: [accuracy, latencey]", "objective", "did you mean latency"),
        (DIGITS + "objective: [accuracy, Accuracy]", "objective", "twice"),
        (DIGITS + "objective: []", "objective", "1 to 4"),
        (DIGITS + "objective: [[accuracy]]", "objective", "1 to 4"),
        (DIGITS + "objective: [auto, latency]", "objective", "must name its score"),
        (DIGITS + "objective: latency", "objective", "however bad"),
        (DIGITS + "objective: [a:b, c:d]\ndirection: [max, max]", "objective", "only one"),
        (DIGITS + "objective: [accuracy, latency]\ndirection: max", "direction", "for each"),
        (DIGITS + "objective: [accuracy, latency]\ndirection: [min, min]", "direction", "max for accuracy"),
        (LOOP + "objective: [val_loss, joules]", "direction", "joules"),
        (DIGITS + "constraints: {params: {max: 1}}", "constraints", "did you mean parameters"),
        (DIGITS + "constraints: [parameters]", "constraints", "mapping"),
        (DIGITS + "constraints: {parameters: 5}", "constraints.parameters", "min, max"),
        (DIGITS + "constraints: {parameters: {}}", "constraints.parameters", "needs min, max"),
        (DIGITS + "constraints: {latency: {min: 2, max: 1}}", "constraints.latency", "not be above"),
        (DIGITS + "constraints: {latency: {max: .nan}}", "constraints.latency.max", "finite"),
        (DIGITS + "constraints: {accuracy: {min: 90}}", "constraints.accuracy.min", "share"),
    ],
)
def test_a_mistake_is_named(text, path, words):
    assert words in problems_of(text)[path]


@given(
    st.lists(
        st.lists(st.sampled_from([0, 1, 2, 3.5, math.inf]), min_size=3, max_size=3), min_size=1, max_size=20
    )
)
def test_no_row_comes_before_one_that_dominates_it(rows):
    table = np.array(sorted(rows), float)
    order = pareto_order(table)
    assert sorted(order) == list(range(len(rows)))
    finite = [row for row in table[order[1:]] if np.isfinite(row).all()]
    for place, row in enumerate(finite):
        assert not any((later <= row).all() and (later < row).any() for later in finite[place:])


def plan_of(algorithm="auto", seed=0, space=SPACE, trials=24, **sections):
    search = {"algorithm": algorithm, "space": space, "trials": trials, "max_epochs": 9}
    spec = spec_of(model="a:b", search=search, seed=seed, **sections)
    return make_plan(spec, DataFacts("classification", False, training_rows=10**5), gpu=False)


def accuracy(config):
    return 0.98 - 0.5 / config["width"] ** 0.5 - (config["a"] - 0.7) ** 2


def worker(plan):
    """Wider is better, and a short run is up to a tenth behind. A few configurations diverge."""

    def run(job):
        footprint = {"parameters": job.config["width"]}
        if objection := broken(plan.constraints, footprint):
            return Outcome.failed(Failure.INFEASIBLE, objection).updated(footprint=footprint)
        if job.config["a"] < 0.08:
            return Outcome.failed(Failure.DIVERGED, "diverged").updated(seconds=1)
        score = accuracy(job.config) - (job.phase != "final") * 0.1 * (1 - job.epochs / 20)
        found = Measurement({"accuracy": score, "loss": 1 - score}, job.epochs)
        return Outcome(measurements=[found], footprint=footprint, seconds=1 + job.trial % 3)

    return run


def study(plan, workers=1, kind=StudyScheduler):
    trials = simulate(scheduler := kind(plan), worker(plan), workers)
    assert scheduler.is_complete(trials)
    return trials, scheduler.winner(trials)


@pytest.mark.parametrize("algorithm", SEARCHERS)
def test_the_finalists_spread_along_the_front_and_the_first_objective_chooses_the_winner(algorithm):
    trials, winner = study(plan := plan_of(algorithm, objective=BOTH), workers=3)
    front, finalists = pareto_front(trials, plan), trials.group("final")
    widths = [trial.config["width"] for trial in finalists]
    assert (len(finalists), front[0], max(widths) > 4 * min(widths)) == (4, winner, True)
    for pair in itertools.pairwise(front):
        assert all(pair[0].metrics[name] >= pair[1].metrics[name] for name in BOTH)


def test_a_small_model_is_promoted_past_a_better_one_that_is_dominated():
    space = {"width": {"choices": [1, 999, 1000]}, "a": {"choices": [0.3, 0.69, 0.7]}}
    trials, _ = study(
        plan_of("hyperband", space=space, objective=BOTH, trials=9).with_values("search", min_epochs=1)
    )
    promoted = {(each.config["width"], each.config["a"]) for each in trials if each.start_epoch == 1}
    assert promoted == {(1, 0.7), (999, 0.7), (1000, 0.7)}


def test_the_default_searchs_front_is_nearer_the_true_one_than_random_searchs():
    def missing(algorithm, seed):
        trials, _ = study(plan_of(algorithm, seed, objective=BOTH, final={"top": 0}))
        configs = [trial.config for trial in trials if trial.succeeded]
        ideal = [{"width": width, "a": 0.7} for width in range(1, 1001)]
        found, best = (
            moocore.hypervolume([(-accuracy(each), math.log(each["width"])) for each in own], ref=(-0.5, 8))
            for own in (configs, ideal)
        )
        return 1 - found / best

    means = [statistics.mean(missing(name, seed) for seed in range(2)) for name in ("auto", "hyperband")]
    assert means[0] < 0.7 * means[1]


@pytest.mark.parametrize("algorithm", SEARCHERS)
def test_a_refused_configuration_uses_none_of_the_budget_and_a_resumed_study_is_the_same(algorithm):
    plan = plan_of(algorithm, trials=9, constraints={"parameters": {"max": 8}}, final={"top": 1})
    trials, winner = study(plan, workers=3, kind=Checked)
    accepted = [trial for trial in trials if trial.phase == "search" and not trial.refused]
    assert trials.refused
    assert len({trial.config_id for trial in accepted}) == 9
    assert winner.metrics["parameters"] <= 8


def test_the_default_search_learns_where_a_tight_constraint_lies():
    trials, winner = study(plan_of(trials=20, constraints={"parameters": {"min": 40, "max": 50}}))
    assert len(trials.refused) < 100  # of 600, at random
    assert accuracy(winner.config) > accuracy({"width": 40, "a": 0.6})


@pytest.mark.parametrize("algorithm", ["auto", "hyperband"])
@pytest.mark.parametrize(("most", "feasible"), [(0.5, 0), (2, 2)])
def test_a_small_space_ends_when_what_is_left_is_refused(algorithm, most, feasible):
    space = {"width": {"low": 1, "high": 12}, "a": 0.7}
    plan = plan_of(
        algorithm, space=space, trials=9, constraints={"parameters": {"max": most}}, final={"top": 1}
    )
    trials, winner = study(plan, workers=4)
    assert len(trials.refused) == 12 - feasible
    assert (winner and winner.config["width"]) == (feasible or None)
    assert ("parameters 1 is above 0" in (nothing_feasible(trials, plan) or "")) == (not feasible)


def test_a_large_space_with_nothing_feasible_is_given_up():
    trials, winner = study(plan := plan_of("hyperband", constraints={"parameters": {"max": 0.5}}))
    assert (len(trials), winner) == (200, None)
    assert "no configuration meets the constraints, so none was trained" in nothing_feasible(trials, plan)


@pytest.mark.parametrize("algorithm", ["auto", "hyperband"])
def test_a_bound_on_a_score_is_judged_by_the_finalists_alone(algorithm):
    trials, winner = study(
        plan_of(algorithm, objective="parameters", constraints={"accuracy": {"min": 0.93}})
    )
    assert all(each.validation_score < 0.93 for each in trials if each.phase == "search" and each.succeeded)
    enough = [each for each in trials.group("final") if each.validation_score >= 0.93]
    assert 0 < len(enough) < 4
    assert winner == min(enough, key=lambda trial: trial.metrics["parameters"])


def test_an_infeasible_model_never_wins_even_if_time_runs_out():
    trials, winner = study(plan := plan_of("hyperband", constraints={"accuracy": {"min": 0.99}}))
    assert winner is None
    assert "no finalist meets the constraints" in nothing_feasible(trials, plan)
    trials.put(trials[-1].updated(state=TrialState.CANCELLED))
    assert StudyScheduler(plan).winner(trials) is None


def test_a_short_run_that_breaks_a_bound_does_not_stand_in_for_a_worse_finalist():
    def run(job):
        final = job.phase == "final"
        metrics = {"loss": job.config["a"] + final, "f1": 0.9 if final else 0.1}
        return Outcome(measurements=[Measurement(metrics, job.epochs)])

    scheduler = StudyScheduler(
        plan_of("hyperband", trials=3, objective="loss", constraints={"f1": {"min": 0.5}})
    )
    assert scheduler.winner(simulate(scheduler, run, workers=1)).phase == "final"


def test_a_study_with_one_objective_imports_no_library_for_several():
    script = (
        "import sys; from tests.search.simulated import *; run(plan_of('hyperband', trials=4, top=1), bowl)"
    )
    subprocess.run(
        [sys.executable, "-c", f"{script}; assert 'moocore' not in sys.modules"], cwd=ROOT, check=True
    )
