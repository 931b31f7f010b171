"""What every registered searcher must do, and what is particular to each."""

import math
import pkgutil
import statistics
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.search.simulated import BOWL, MIXED, bowl, plan_of, run
from tests.specs import ROOT
from tithe.models import notation
from tithe.models.cell_spaces import CELL_SPACES
from tithe.records.trials import Trial
from tithe.search.schedulers.brackets import plan_brackets
from tithe.search.searchers.base import Request
from tithe.search.searchers.encoding import Encoding
from tithe.seeding import stream
from tithe.spec.algorithms import ALGORITHMS
from tithe.spec.search import SEARCHERS

LEARNERS = [name for name in SEARCHERS if name not in ("hyperband", "gp-hyperband")]  # auto has its searcher


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", LEARNERS)
def test_it_beats_random_search(algorithm):
    def typical_best(name):
        runs = (run(plan_of(name, seed=seed, trials=80), bowl) for seed in range(20, 26))
        return statistics.geometric_mean(min(bowl(trial.config) for trial in trials) for trials in runs)

    assert typical_best(algorithm) < 0.6 * typical_best("hyperband")


@pytest.mark.parametrize("algorithm", SEARCHERS)
def test_a_suggestion_follows_from_the_stored_trials_alone(algorithm):
    plan = plan_of(algorithm, MIXED, trials=30)
    build = pkgutil.resolve_name(f"tithe.search.searchers.{ALGORITHMS[algorithm].searcher}")
    trials, used = run(plan, lambda config: config["a"]), build(plan)
    stored = [Trial.model_validate_json(trial.model_dump_json()) for trial in trials]
    others = run(plan_of(algorithm, MIXED, seed=1, trials=30), lambda config: -config["a"])

    def suggestions(searcher, trials):
        requests = (Request(plan_brackets(plan.search)[0], 0, stream(number)) for number in range(4))
        return [searcher.suggest(trials, request) for request in requests]

    suggestions(used, others)
    assert suggestions(used, trials) == suggestions(build(plan), stored)


@pytest.mark.parametrize("algorithm", SEARCHERS)
def test_configurations_are_new_and_keep_to_the_space(algorithm):
    trials = run(plan_of(algorithm, MIXED, trials=40), lambda config: config["a"], workers=4)
    assert len({repr(trial.config) for trial in trials}) == 40
    for config in (trial.config for trial in trials):
        assert ("extra" in config) == (config["kind"] == "x")
        assert (type(config["whole"]), config["fixed"]) == (int, 7)
        assert 1e-20 <= config["a"] <= 1 <= config["whole"] <= 64


@pytest.mark.parametrize("algorithm", SEARCHERS)
def test_a_small_space_is_tried_once_over(algorithm):
    trials = run(plan_of(algorithm, {"a": {"choices": [1, 2, 3]}, "b": {"low": 0, "high": 1}}), lambda _: 1)
    new = {trial.config_id: (trial.config["a"], trial.config["b"]) for trial in trials}
    assert len({(trial.config_id, trial.length) for trial in trials}) == len(trials)
    assert sorted(new.values()) == [(a, b) for a in (1, 2, 3) for b in (0, 1)]


@pytest.mark.parametrize("algorithm", SEARCHERS)
@pytest.mark.parametrize("failing_below", [0.7, 2], ids=["most fail", "all fail"])
def test_failures_stop_no_searcher(algorithm, failing_below):
    trials = run(plan_of(algorithm, trials=30), lambda config: math.nan if config["a"] < failing_below else 1)
    assert len({trial.config_id for trial in trials}) == 30
    assert {trial.start_epoch for trial in trials if trial.failure} == {0}


def fingerprint(seed):
    runs = (run(plan_of(name, MIXED, seed, trials=20), lambda config: config["a"]) for name in SEARCHERS)
    return [repr([trial.config for trial in trials]) for trials in runs]


def test_a_seed_gives_the_same_study_in_another_process(tmp_path, monkeypatch):
    script = "from tests.search.test_searchers import fingerprint; print(fingerprint(3))"
    elsewhere = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    monkeypatch.chdir(tmp_path)
    np.random.seed(1)
    here = fingerprint(3)
    assert np.random.random() == np.random.RandomState(1).random(), "the global generator was disturbed"
    assert not list(tmp_path.iterdir())
    assert elsewhere.stdout.strip() == str(here)
    assert not set(here) & set(fingerprint(4))


@pytest.mark.parametrize("name", CELL_SPACES)
@pytest.mark.parametrize("algorithm", LEARNERS)
def test_architectures_come_from_the_cell_space(algorithm, name):
    space = CELL_SPACES[name]
    trials = run(plan_of(algorithm, name, trials=12), lambda config: len(config["architecture"]))
    architectures = {trial.config["architecture"] for trial in trials}
    assert len(architectures) == 12
    for text in architectures:
        branches = notation.read(space.family, text)
        assert all(operation in space.operations[edge] for edge, operation in branches)
        assert len(dict(branches)) == len(branches)


TRICKY = MIXED | {"flag": {"choices": [True, 1, "1", 0.5]}, "huge": {"low": -(10**12), "high": 10**12}}
ENCODINGS = [Encoding(plan_of("hyperband", space).search) for space in (TRICKY, *CELL_SPACES)]


@given(st.sampled_from(ENCODINGS), st.data())
def test_a_configuration_survives_its_encoding(encoding, data):
    size = len(encoding.axes)
    config = encoding.decode(np.array(data.draw(st.lists(st.floats(0, 1), min_size=size, max_size=size))))
    again = encoding.decode(np.nan_to_num(encoding.encode(config)))
    close = {name: pytest.approx(each, rel=1e-12) for name, each in config.items() if type(each) is float}
    assert again == config | close
    assert list(map(type, again.values())) == list(map(type, config.values()))


@pytest.mark.parametrize(
    ("space", "function"),
    [
        (BOWL, bowl),
        (BOWL | {"fixed": 3, "single": {"choices": ["only"]}}, bowl),
        (MIXED, lambda config: config["a"] + (config["kind"] != "y")),
    ],
    ids=["plain", "constants", "good trials in one category"],
)
def test_bohb_makes_model_based_picks(space, function):
    trials = run(plan_of("bohb", space, trials=45), function)
    assert (
        sum(each.origin == "model" and each.config_id >= 25 and not each.start_epoch for each in trials) >= 8
    )


def test_gp_hyperband_learns_from_its_rungs():
    plans = (plan_of(name, trials=25) for name in ("gp-hyperband", "hyperband"))
    learnt, drawn = (min(bowl(trial.config) for trial in run(plan, bowl)) for plan in plans)
    assert learnt < 0.6 * drawn


def test_evolution_changes_one_choice_of_a_recent_architecture():
    plan = plan_of("evolution", "nas-bench-201", trials=40, population=8)
    trials = run(plan, lambda config: len(config["architecture"]))
    genes = [set(notation.read("nas-bench-201", trial.config["architecture"])) for trial in trials]
    evolved = [trial.number for trial in trials if trial.origin == "evolved"]
    assert evolved == list(range(8, 40))
    assert all(
        any(len(genes[index] - parent) == 1 for parent in genes[index - 8 : index]) for index in evolved
    )
