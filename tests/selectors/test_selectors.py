"""The contract that every selector keeps. A new entry in the registry gets all of it."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.synthetic import made_up_learner
from tithe.selectors.base import LocalSolver, subset_size
from tithe.selectors.baselines import Random
from tithe.selectors.facility_location import FacilityLocation
from tithe.selectors.glister import Glister
from tithe.selectors.gradmatch import GradMatch
from tithe.selectors.registry import SELECTORS

CASES = {name: build() for name, build in SELECTORS.items() if name != "full"} | {
    "glister, unchecked": Glister(check=False),
    "random, fixed": Random(refresh="never"),
    "glister, published": Glister(
        pool="all", guide_rows="all", greedy="rounds", gradient="bias", per_class=True
    ),
    "glister, stochastic": Glister(pool="all", greedy="stochastic"),
    "glister, odd pool": Glister(pool=2.7, rounds=1000, per_class=True),
    "gradmatch, per class": GradMatch(per="class", pool="all"),
    "facility-location, in parts": FacilityLocation(part_rows=7),
}
every_selector = pytest.mark.parametrize("selector", CASES.values(), ids=CASES)


def selections(selector, learner, epochs=2):
    return list(filter(None, (selector.select(learner, epoch) for epoch in range(epochs))))


@every_selector
@settings(max_examples=30)
@given(
    rows=st.integers(2, 120),
    guide_rows=st.integers(1, 20),
    classes=st.integers(2, 30),
    batch_size=st.integers(1, 64),
    fraction=st.floats(0.001, 1),
    spread=st.sampled_from([0, 1, 100]),
)
def test_it_takes_exactly_its_share_of_distinct_rows(
    selector, rows, guide_rows, classes, batch_size, fraction, spread
):
    learner = made_up_learner(rows, guide_rows, classes, batch_size=batch_size, spread=spread)
    selector = replace(selector, fraction=fraction)
    assert selector.select(learner, 0) is not None
    for chosen in selections(selector, learner):
        assert len(chosen.rows) == len(set(chosen.rows) & set(range(rows))) == subset_size(fraction, rows)
        if chosen.weights is not None:
            assert chosen.weights.shape == chosen.rows.shape
            assert (np.isfinite(chosen.weights) & (chosen.weights > 0)).all()


@every_selector
def test_it_depends_on_its_seed_and_not_on_where_it_is_solved(selector):
    class Travelling(LocalSolver):
        def solve(self, problem):
            return pickle.loads(pickle.dumps(problem))()

    learner = made_up_learner(400)
    here, there = (
        selections(selector, replace(learner, solver=solver, notes={}))
        for solver in (LocalSolver(), Travelling())
    )
    assert [chosen.rows.tolist() for chosen in here] == [chosen.rows.tolist() for chosen in there]


@every_selector
def test_it_covers_the_classes_of_sorted_data(selector):
    learner = made_up_learner(2000, classes=4)
    learner.train_labels.sort()
    for chosen in selections(selector, learner):
        assert np.bincount(learner.train_labels[chosen.rows], minlength=4).min() >= 10


@pytest.mark.parametrize("name", ["glister", "gradmatch"])
def test_an_adaptive_selection_changes_with_the_weights(name):
    first, same, other = (
        CASES[name].select(made_up_learner(4000, weights=seed), 1).rows for seed in (0, 0, 1)
    )
    assert set(first) == set(same) != set(other)


@pytest.mark.parametrize("name", ["facility-location", "entropy"])
def test_a_fixed_selection_is_computed_once_for_all_trials(name):
    first = made_up_learner(200)
    second = replace(first, inputs=None, proxy_logits=None)
    assert CASES[name].select(first, 0) is CASES[name].select(second, 0)


@pytest.mark.parametrize(
    ("selector", "rows", "classes", "width"),
    [
        (Glister(fraction=0.01), 1_000_000, 100, 256),
        (GradMatch(fraction=0.01), 1_000_000, 100, 256),
        (GradMatch(fraction=0.001, per="class", pool=20), 1_000_000, 100, 256),
        (FacilityLocation(fraction=0.002, part_rows=500), 20_000, 2, 8),
    ],
    ids=["glister", "gradmatch", "gradmatch per class", "facility-location"],
)
def test_it_builds_no_array_of_rows_by_rows_or_rows_by_parameters(selector, rows, classes, width):
    """Either kind of array would take 400 MB or more here: 2 GB for the 20,000 candidates' gradients."""
    selections(selector, made_up_learner(2000))  # imports are no part of it
    learner = made_up_learner(rows, 1000, classes, width, batch_size=128)
    tracemalloc.start()
    try:
        selections(selector, learner)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200e6
