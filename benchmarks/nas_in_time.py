"""NAS-Bench-201 in 2.5 minutes on two cores: a shortened DARTS-PT, against random search in its time.

The table of accuracies is opened only after every search has ended. Resumable: studies are kept in --home.
"""

import argparse
import csv
import statistics
from pathlib import Path

from benchmarks.common import hardware, print_table
from benchmarks.nas import document
from benchmarks.service import add_home_argument, benchmark_service

SHORTENED = {"fraction": 0.05}, {"repeats": 4, "playoff_epochs": 2}
# With one rung, Hyperband is random search. Each cell trains on as many rows as one epoch has.
RANDOM_SEARCH = {"algorithm": "hyperband", "trials": 200, "min_epochs": 10, "max_epochs": 10}
COLUMNS = ("cifar10", "cifar100")


def at_random(folder, seed, seconds):
    limits = {"time": round(seconds)}
    study = document(folder, seed, {"selector": "random"}, RANDOM_SEARCH) | {"limits": limits}
    return study | {"data": study["data"] | {"augment": []}}  # as in a playoff


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder with CIFAR-10 as Parquet files")
    parser.add_argument("table", type=Path, help=f"a CSV with the columns arch, {', '.join(COLUMNS)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(300, 305))
    add_home_argument(parser)
    args = parser.parse_args()
    arms = {"DARTS-PT, shortened": [], "Random search": []}
    with benchmark_service(args.home) as run:
        for seed in args.seeds:
            arms["DARTS-PT, shortened"].append(study := run(document(args.data, seed, *SHORTENED))[0])
            arms["Random search"].append(run(at_random(args.data, seed, study.cost.wall_seconds))[0])
    with args.table.open(newline="") as file:
        table = {row["arch"]: row for row in csv.DictReader(file)}
    rows = []
    for name, studies in arms.items():
        rows.append(row := [name, f"{statistics.mean(each.cost.wall_seconds for each in studies):.0f} s"])
        for column in COLUMNS:
            scores = [float(table[each.best.architecture][column]) for each in studies]
            row.append(f"{statistics.mean(scores):.2f} ({', '.join(map(str, scores))})")
    print(hardware("cpu"), "\n")
    print_table(["", "Time", *COLUMNS], rows)


if __name__ == "__main__":
    main()
