"""Tithe against Optuna, Ray Tune and simple baselines on five tasks, one entrant at a time. Resumable."""

import argparse
import itertools
import json
import os
from pathlib import Path

from benchmarks.common import RUNS, hardware
from benchmarks.race.entrants import PACE, PEERS, RAY_TUNES_TASKS, STUDIES, run_entrant
from benchmarks.race.report import plot, print_report
from benchmarks.race.tasks import TASKS
from benchmarks.race.words import FOLDER_VARIABLE
from tithe.settings import Home

PEERS_RECORD, STUDIES_RECORD = Path(__file__).with_name("peers.jsonl"), RUNS / "race.jsonl"
SEEDS = [100, 101, 102, 103, 104]
DATA = {
    "fashion": "a folder with Fashion-MNIST's four files",
    "cifar": "a folder with CIFAR-10 as Parquet",
    "housing": "California housing's CSV",
    "banking": "a folder with Banking77's train.csv and test.csv",
    "shakespeare": "Tiny Shakespeare's text",
}


def recorded():
    paths = [path for path in (PEERS_RECORD, STUDIES_RECORD) if path.exists()]
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def run_missing(entrants, task, path, seed, home):
    """Each result keeps the time of a plain training beside it, so that other days' times compare."""
    done = {each["entrant"] for each in recorded() if (each["task"], each["seed"]) == (task, seed)}
    due = [name for name in entrants if name not in done and (name != "Ray Tune" or task in RAY_TUNES_TASKS)]
    plain = due and run_entrant(PACE, task, path, seed, home)
    for name in due:
        result = plain if name == PACE else run_entrant(name, task, path, seed, home)
        line = json.dumps({"entrant": name, "task": task, "seed": seed, "pace": plain["seconds"]} | result)
        with (PEERS_RECORD if name in PEERS else STUDIES_RECORD).open("a") as file:
            print(line, file=file)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, meaning in DATA.items():
        parser.add_argument(name, type=lambda text: str(Path(text).resolve()), help=meaning)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--entrants", nargs="*", choices=[*STUDIES, *PEERS], default=[*STUDIES, *PEERS])
    args = parser.parse_args()
    (home := Home((RUNS / "race-home").resolve())).create()
    os.environ[FOLDER_VARIABLE] = args.banking
    for seed, task in itertools.product(args.seeds, args.tasks):
        run_missing(args.entrants, task, getattr(args, task), seed, home)
    results = [each for each in recorded() if each["seed"] in args.seeds and each["task"] in args.tasks]
    print(hardware("cpu"), "\n")
    print_report(results)
    plot(results, RUNS / "race.png")


if __name__ == "__main__":
    main()
