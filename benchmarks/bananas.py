"""BANANAS against evolution and random search, at equal queries of NAS-Bench-201's table.

Nothing is trained: the real scheduler and searchers run in the simulator, and the table answers each job.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import print_table
from tithe.records.measurements import Measurement
from tithe.records.trials import Outcome
from tithe.search.schedulers.study import StudyScheduler
from tithe.search.simulator import simulate
from tithe.spec import parse_spec
from tithe.spec.plan import make_plan

ALGORITHMS = {"BANANAS": "bananas", "Evolution": "evolution", "Random search": "hyperband"}
QUERIES = (25, 50, 100)
COLUMNS = ("cifar10", "cifar100", "imagenet16_120")


def accuracies(algorithm, table, seed, queries):
    """Of the cells that a search tries, in order. With one rung, Hyperband is random search."""
    search = {"algorithm": algorithm, "space": "nas-bench-201", "trials": queries, "max_epochs": 1}
    spec = parse_spec({"data": "digits", "seed": seed, "search": search, "final": {"top": 0}}, Path.cwd())

    def query(job):
        return Outcome(measurements=[Measurement({"accuracy": table[job.config["architecture"]] / 100}, 1)])

    trials = simulate(StudyScheduler(make_plan(spec, None, gpu=False)), query, workers=1)
    return [100 * trial.validation_score for trial in trials]


def best_found(algorithm, table, seed):
    """At each budget. Evolution's population follows the budget, so it gets a search for each."""
    if algorithm == "evolution":
        return [max(accuracies(algorithm, table, seed, queries)) for queries in QUERIES]
    found = accuracies(algorithm, table, seed, QUERIES[-1])
    return [max(found[:queries]) for queries in QUERIES]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help=f"a CSV with the columns arch, {', '.join(COLUMNS)}")
    parser.add_argument("--seeds", type=int, nargs=2, default=(1000, 1040), metavar=("FIRST", "END"))
    parser.add_argument("--columns", nargs="+", default=COLUMNS)
    args = parser.parse_args()
    with args.table.open(newline="") as file:
        cells = list(csv.DictReader(file))
    for column in args.columns:
        table, rows = {cell["arch"]: float(cell[column]) for cell in cells}, []
        for name, algorithm in ALGORITHMS.items():
            best = np.array([best_found(algorithm, table, seed) for seed in range(*args.seeds)])
            errors = best.std(axis=0, ddof=1) / len(best) ** 0.5
            rows.append([name, *map("{:.2f} ± {:.2f}".format, best.mean(axis=0), errors)])
        print_table([f"{column}, best {max(table.values())}", *(f"{each} queries" for each in QUERIES)], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
