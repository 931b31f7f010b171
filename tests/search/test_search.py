"""Search quality and scheduling on cheap functions, without Ray."""

import json
import math
import statistics
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.specs import ROOT, spec_of
from tithe.models import notation
from tithe.models.cell_spaces import CELL_SPACES
from tithe.search.registry import start_search
from tithe.search.schedulers.brackets import plan
from tithe.spec.cell_defaults import sized_for

ALGORITHMS = ["bohb", "dehb", "hyperband", "evolution"]
LEARNERS = ["bohb", "dehb", "evolution"]
BOWL = {name: {"low": 0.0, "high": 1.0} for name in "abc"}
MIXED = {
    "a": {"low": 1e-20, "high": 1.0, "log": True},
    "whole": {"low": 1, "high": 64, "log": True},
    "kind": {"choices": ["x", "y", None]},
    "extra": {"low": 0.0, "high": 1.0, "when": {"kind": "x"}},
    "fixed": 7,
}


def search_of(algorithm, space=BOWL, **budget):
    fields = {"algorithm": algorithm, "space": space, "min_epochs": 1, "max_epochs": 9} | budget
    return sized_for(
        spec_of(model=None if isinstance(space, str) else "a:b", search=fields), gpu=False
    ).search


def bowl(config):
    return sum((config[name] - centre) ** 2 for name, centre in zip("abc", (0.2, 0.7, 0.4), strict=True))


def run(search, function, seed=0, slots=1):
    """Every suggestion with its loss. With several slots, results come back in a random order."""
    algorithm, rng, running, results = start_search(search, seed), np.random.default_rng(0), [], []
    while not algorithm.finished:
        while len(running) < slots and (suggestion := algorithm.ask()):
            running.append(suggestion)
        suggestion = running.pop(rng.integers(len(running)))
        results.append((suggestion, function(suggestion.config)))
        algorithm.tell(suggestion, results[-1][1] + 0.1 / suggestion.epochs)
    return results


@pytest.mark.parametrize("algorithm", LEARNERS)
def test_it_beats_random_search(algorithm):
    def typical_best(name):
        runs = (run(search_of(name, trials=80), bowl, seed) for seed in range(20, 25))
        return statistics.geometric_mean(min(loss for _, loss in results) for results in runs)

    assert typical_best(algorithm) < 0.6 * typical_best("hyperband")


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
    results = run(search_of("bohb", space, trials=45), function)
    late = {
        suggestion.config_id: suggestion.origin for suggestion, _ in results if suggestion.config_id >= 25
    }
    assert list(late.values()).count("model") >= 8


def test_epochs_1_to_243_give_six_brackets():
    brackets = plan(search_of("bohb", max_epochs=243, trials=400))
    assert [bracket.rungs[0].epochs for bracket in brackets[:7]] == [1, 3, 9, 27, 81, 243, 1]


@settings(max_examples=40)
@given(
    algorithm=st.sampled_from(ALGORITHMS),
    trials=st.integers(1, 20),
    min_epochs=st.integers(1, 4),
    further=st.integers(0, 30),
    eta=st.integers(2, 4),
    slots=st.integers(1, 8),
)
def test_any_budget_is_spent_as_planned(algorithm, trials, min_epochs, further, eta, slots):
    search = search_of(
        algorithm, MIXED, trials=trials, min_epochs=min_epochs, max_epochs=min_epochs + further, eta=eta
    )
    suggestions = [suggestion for suggestion, _ in run(search, lambda config: config["a"], slots=slots)]
    assert len({json.dumps(suggestion.config, allow_nan=False) for suggestion in suggestions}) == trials
    assert sum(each.epochs - each.start_epoch for each in suggestions) == sum(
        each.epochs for each in plan(search)
    )
    assert max(suggestion.epochs for suggestion in suggestions) == search.max_epochs
    saved = set()
    for suggestion in suggestions:
        config = suggestion.config
        assert ("extra" in config) == (config["kind"] == "x")
        assert (type(config["whole"]), config["fixed"]) == (int, 7)
        assert 1e-20 <= config["a"] <= 1
        assert not suggestion.start_epoch or (suggestion.config_id, suggestion.start_epoch) in saved
        saved |= {(suggestion.config_id, suggestion.epochs)}


@pytest.mark.parametrize("algorithm", ["bohb", "dehb", "hyperband"])
def test_the_best_of_a_rung_are_promoted(algorithm):
    results = run(search_of(algorithm, trials=9), bowl, slots=3)
    ranked = [suggestion.config_id for suggestion, _ in sorted(results[:9], key=lambda result: result[1])]
    assert {suggestion.config_id for suggestion, _ in results[9:12]} == set(ranked[:3])
    assert [suggestion.config_id for suggestion, _ in results[12:]] == ranked[:1]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("failing_below", [0.7, 2], ids=["most are NaN", "all are NaN"])
def test_nan_is_never_promoted(algorithm, failing_below):
    results = run(
        search_of(algorithm, trials=30), lambda config: math.nan if config["a"] < failing_below else 1
    )
    assert any(math.isnan(loss) for _, loss in results)
    assert not any(suggestion.start_epoch and math.isnan(loss) for suggestion, loss in results)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_small_space_is_tried_once_over(algorithm):
    results = run(
        search_of(algorithm, {"a": {"choices": [1, 2, 3]}, "b": {"low": 0, "high": 1}}), lambda _: 1
    )
    new = [
        (suggestion.config["a"], suggestion.config["b"])
        for suggestion, _ in results
        if not suggestion.start_epoch
    ]
    assert sorted(new) == [(a, b) for a in (1, 2, 3) for b in (0, 1)]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_four_slots_get_four_configurations(algorithm):
    search = start_search(search_of(algorithm), 0)
    assert len({repr(search.ask().config) for _ in range(4)}) == 4


def fingerprint(seed):
    runs = (run(search_of(name, MIXED, trials=20), lambda config: config["a"], seed) for name in ALGORITHMS)
    return [repr(results) for results in runs]


def test_a_seed_gives_the_same_study_in_another_process(tmp_path, monkeypatch):
    script = "from tests.search.test_search import fingerprint; print(fingerprint(3))"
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
    results = run(search_of(algorithm, name, trials=12), lambda config: len(config["architecture"]))
    architectures = {suggestion.config["architecture"] for suggestion, _ in results}
    assert len(architectures) == 12
    for text in architectures:
        branches = notation.read(space.family, text)
        assert all(operation in space.operations[edge] for edge, operation in branches)
        assert len(dict(branches)) == len(branches)


def test_evolution_changes_one_choice_of_a_recent_architecture():
    results = run(
        search_of("evolution", "nas-bench-201", trials=40, population=8), lambda c: len(c["architecture"])
    )
    genes = [set(notation.read("nas-bench-201", each.config["architecture"])) for each, _ in results]
    evolved = [index for index, (suggestion, _) in enumerate(results) if suggestion.origin == "evolved"]
    assert evolved == list(range(8, 40))
    assert all(
        any(len(genes[index] - parent) == 1 for parent in genes[index - 8 : index]) for index in evolved
    )


@pytest.mark.parametrize(
    ("found", "playoff"), [(["b", None, "a", "b"], ["b", "a"]), (["a"] * 4, []), ([None] * 4, [])]
)
def test_different_architectures_meet_in_a_playoff(found, playoff):
    spec = spec_of(model=None, search={"algorithm": "darts-pt", "repeats": 4})
    search = start_search(sized_for(spec, gpu=False).search, 0)
    repeats = list(iter(search.ask, None))
    for suggestion, architecture in reversed(list(zip(repeats, found, strict=True))):
        assert search.ask() is None
        search.tell(suggestion, architecture and 0.5, architecture)
    assert [suggestion.config["architecture"] for suggestion in iter(search.ask, None)] == playoff
    assert search.finished == (not playoff)
    assert search.brackets[0].trials == 4 + len(playoff)
