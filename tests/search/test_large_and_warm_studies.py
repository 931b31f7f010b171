"""The default search with very many trials, with many at once, and after earlier studies."""

import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from tests.search.simulated import BOWL, MIXED, bowl, run, worker
from tests.search.simulated import plan_of as bracket_plan
from tests.search.test_short_runs import plan_of
from tithe.search.findings import findings
from tithe.search.schedulers.study import StudyScheduler
from tithe.search.searchers import surrogate
from tithe.search.searchers.earlier import Earlier
from tithe.search.searchers.encoding import Encoding
from tithe.search.trials import Trials
from tithe.spec.earlier import EarlierResult, EarlierStudy


def test_a_large_study_fits_seldom_and_to_few_results_and_resumes_within_a_batch(monkeypatch):
    sizes, fit = [], surrogate.Surrogate.fit
    monkeypatch.setattr(surrogate.Surrogate, "fit", lambda *given: sizes.append(len(given[1])) or fit(*given))
    trials = run(plan := plan_of(trials=300), bowl)
    assert (len(sizes) < 75, max(sizes) <= 128) == (True, True)
    assert min(bowl(trial.config) for trial in trials) < 1e-3
    assert StudyScheduler(plan).next_job(Trials(trials[:201])).config == trials[201].config


def test_proposals_that_are_outstanding_together_lie_apart():
    scheduler, trials = StudyScheduler(plan_of(trials=40)), Trials()
    for number in range(22):
        trials.put((job := scheduler.next_job(trials)).as_trial())
        if number < 6:
            trials.put(trials[number].with_outcome(worker(bowl)(job), "loss"))
    assert {trial.origin for trial in trials[6:]} == {"model"}
    distances = pdist([[trial.config[name] for name in BOWL] for trial in trials[6:]])
    assert (distances.min() > 0.02, np.median(distances) > 0.2) == (True, True)


def after(plan, *studies):
    return plan.model_copy(update={"earlier": list(studies)})


def found(function, space=BOWL, seed=9):
    return findings(run(plan := plan_of(space, seed=seed, trials=16), function), plan)


def test_a_related_study_is_worth_most_of_a_search_and_a_misleading_one_does_no_harm():
    space = {"a": {"low": 0.0, "high": 0.6}, "b": BOWL["b"], "c": BOWL["c"], "gone": {"choices": [1, 2]}}
    related = found(lambda config: 50 * bowl(config | {"a": config["a"] + 0.03}) - 7, space)
    misleading = found(lambda config: -bowl(config))

    def typical(trials, *studies):
        winners = (run(after(plan_of(seed=seed, trials=trials), *studies), bowl)[-1] for seed in range(3))
        return statistics.geometric_mean(bowl(each.config) for each in winners)

    cold = typical(12)
    assert typical(4, related) < cold
    assert typical(12, misleading) < 2 * cold


@pytest.mark.parametrize("algorithm", ["hyperband", "evolution"])
def test_other_algorithms_try_the_earlier_best_first(algorithm):
    first = run(after(bracket_plan(algorithm, trials=12), earlier := found(bowl)), bowl)[:4]
    assert [trial.origin == "earlier" for trial in first] == [True, True, True, False]
    assert first[0].config == earlier.leaders[0].config


def test_another_objective_ranks_the_earlier_results_afresh_if_they_measured_it():
    def result(a):
        return EarlierResult(config={"a": a}, metrics={"loss": a, "accuracy": a}, loss=a)

    results = list(map(result, (0.1, 0.5, 0.9)))
    earlier = EarlierStudy(objective="loss", maximises=False, leaders=results[:1], compared=results)
    plans = (after(plan_of(objective=name), earlier) for name in ("loss", "accuracy", "macro-f1"))
    assert [Earlier(each, Encoding(each.search)).winners[0]["a"] for each in plans] == [0.1, 0.9, 0.1]


VALUES = st.sampled_from([0, -3, 0.5, 7, 1e300, True, None, "x", [1], {"a": 1}])
RESULTS = st.builds(
    EarlierResult,
    config=st.dictionaries(st.sampled_from([*MIXED, "architecture"]), VALUES),
    metrics=st.just({}),
    loss=st.sampled_from([None, 0, 1, -2.5]),
)


@settings(max_examples=15)
@given(st.lists(RESULTS, max_size=7), st.sampled_from([MIXED, "nas-bench-201"]))
def test_results_from_any_other_space_give_configurations_of_this_one(results, space):
    study = EarlierStudy(objective="loss", maximises=False, leaders=results[:1], compared=results)
    plan = after(bracket_plan("hyperband", space, trials=12), study)
    earlier = Earlier(plan, encoding := Encoding(plan.search))
    for config in earlier.winners:
        assert np.nanmax(np.abs(encoding.encode(config) - 0.5)) <= 0.5 + 1e-9
    points = np.random.default_rng(0).random((5, len(encoding.axes)))
    assert np.isfinite(earlier.trend(points, points[:, 0])(points)).all()
