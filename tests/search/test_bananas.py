"""What is particular to BANANAS. tests/search/test_searchers.py has what it shares with every searcher."""

from tests.search.simulated import plan_of, run
from tithe.models.catalog import BUILTIN_MODELS
from tithe.models.cell_spaces import AVG, CONV1, CONV3, NONE, SEP3, SKIP
from tithe.models.notation import BENCH_FORM
from tithe.search.searchers.bananas import paths


def bench_paths(*operations):
    return paths("nas-bench-201", BENCH_FORM.format(*operations))


def test_a_cell_is_seen_as_the_paths_that_reach_its_output():
    found = bench_paths(CONV3, NONE, AVG, SKIP, CONV1, CONV1)
    assert {path[2:]: count for path, count in found.items()} == {
        (): 1,
        (CONV3, CONV1): 1,
        (CONV3, AVG, CONV1): 1,
    }
    assert bench_paths(CONV3, AVG, AVG, NONE, SKIP, NONE) == bench_paths(NONE, SKIP, CONV1, NONE, AVG, CONV3)
    darts = paths("darts", BUILTIN_MODELS["darts"].settings["architecture"].default)
    assert darts == {(cell, source, SEP3): 4 for cell in ("normal", "reduce") for source in (0, 1)}


def test_its_predictors_learn_which_options_are_good_sooner_than_evolution_finds_them():
    space = {f"block{number}": {"choices": list("abcd")} for number in range(10)}

    def wrong(config):
        return sum(config[name] != "c" for name in space)

    def best(algorithm):
        runs = (run(plan_of(algorithm, space, seed, trials=40), wrong) for seed in range(3))
        return sum(min(wrong(trial.config) for trial in trials) for trials in runs)

    assert best("bananas") < 0.6 * best("evolution")
