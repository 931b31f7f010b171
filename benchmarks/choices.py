"""examples/choices on CIFAR-10: two searches under half the parameters, against narrowing and chance.

Times are CPU seconds. Each network is trained alike and tested once. Resumable: results are kept in --home.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

import torch

from benchmarks.common import RUNS, hardware, print_table, resumable
from benchmarks.searching import planned, search
from tithe.data.device import DeviceData
from tithe.models.build import build_model
from tithe.selectors.baselines import Full
from tithe.spec import read_document
from tithe.workers.footprint import count_all_parameters
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training
from tithe.workers.tuning import prepare_process

EXAMPLE = Path(__file__).parents[1] / "examples/choices"
ARMS = ("The original", "Uniform narrowing", "Random search", "The default search", "DARTS-PT")
# With one rung, Hyperband is random search. A candidate that is too large costs it no training.
RANDOM_SEARCH = {"algorithm": "hyperband", "trials": 1000, "min_epochs": 3, "max_epochs": 3}


def example(data, seed, name="study"):
    sys.path.insert(0, str(EXAMPLE))
    document = read_document((EXAMPLE / f"{name}.yaml").read_bytes())
    return document | {"seed": seed, "data": document["data"] | {"source": data}, "code": str(EXAMPLE)}


def by_example(data, home, seed, name):
    return search(example(data, seed, name), Path(home))


def at_random(data, home, seed, seconds):
    document = example(data, seed)
    document["search"] = RANDOM_SEARCH | {"space": document["search"]["space"]}
    return search(document | {"subset": {"selector": "random", "fraction": 0.1}}, Path(home), seconds)


def unsearched(data, home):
    """The original's configuration, and that of its widest copy within the bound."""
    plan, splits = planned(example(data, 0, "supernet"), Path(home))
    firsts = {name: each.choices[0] for name, each in plan.choices.items()}
    original = plan.search.settings() | {"architecture": firsts}
    narrower = (original | {"width": width} for width in range(original["width"], 0, -1))
    most = plan.constraints["parameters"].max
    return original, next(
        each for each in narrower if count_all_parameters(build_model(plan.model, each, splits.info)) <= most
    )


def tested(data, home, seed, config):
    """The test accuracy after the example's final training, and the parameters."""
    prepare_process(threads=1)
    plan, splits = planned(example(data, seed), Path(home))
    rows, epochs = DeviceData(splits, torch.device("cpu")).for_final_training(), plan.search.max_epochs
    training = Training.of(Recipe(plan.model, json.loads(config), Full(), epochs, seed), rows)
    training.train_until(epochs)
    return 100 * training.device_model.evaluate(rows.test).accuracy, count_all_parameters(training.model)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder with CIFAR-10 as Parquet files")
    parser.add_argument("--home", type=Path, default=RUNS / "choices", help="delete it to measure afresh")
    parser.add_argument("--seeds", type=int, nargs="+", default=[103, 104, 105])
    parser.add_argument("--processes", type=int, default=2)
    args = parser.parse_args()

    def results(function, runs):
        runs = [(args.data, str(args.home), *run) for run in runs]
        found = resumable(
            args.home / f"{function.__name__}.jsonl", function, dict.fromkeys(runs), args.processes
        )
        return [found[run] for run in runs]

    by_hand = [[(config, 0, 0)] * len(args.seeds) for config in unsearched(args.data, args.home)]
    default, darts = (
        results(by_example, [(seed, name) for seed in args.seeds]) for name in ("study", "supernet")
    )
    random = results(at_random, [(seed, each[1]) for seed, each in zip(args.seeds, default, strict=True)])
    rows = []
    for name, found in zip(ARMS, [*by_hand, random, default, darts], strict=True):
        configs, seconds, trials = zip(*found, strict=True)
        accuracies, sizes = zip(
            *results(tested, zip(args.seeds, map(json.dumps, configs), strict=True)), strict=True
        )
        means = (statistics.mean(each) for each in (accuracies, sizes, seconds, trials))
        by_seed = ", ".join(f"{each:.2f}" for each in accuracies)
        rows.append([name, by_seed, *map(format, means, (".2f", ",.0f", ".0f", ".0f"))])
    print(hardware("cpu"), "\n")
    print_table(["", "Test accuracy", "Mean", "Parameters", "Search, CPU seconds", "Trials"], rows)


if __name__ == "__main__":
    main()
