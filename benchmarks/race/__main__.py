"""Tithe against Optuna and stock Ray Tune, one entrant at a time. Resumable."""

import argparse
import functools
import itertools

from benchmarks.common import RUNS, hardware, resumable
from benchmarks.race.entrants import PEERS, STUDIES, run_entrant
from benchmarks.race.report import plot, print_gains, print_profile, print_standings
from benchmarks.race.setup import DATA
from benchmarks.small_images import add_folder_arguments


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_arguments(parser, DATA)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--entrants", nargs="+", choices=[*STUDIES, *PEERS], default=[*STUDIES, *PEERS])
    parser.add_argument("--full-size", action="store_true", help="about four times the work")
    args = parser.parse_args()
    folders = {name: getattr(args, name) for name in DATA}
    runs = [
        (name, data, seed) for seed, data, name in itertools.product(args.seeds, args.data, args.entrants)
    ]
    run = functools.partial(run_entrant, folders=folders, home=RUNS / "race-home", full_size=args.full_size)
    stem = "race-full-size" if args.full_size else "race"
    results = resumable(RUNS / f"{stem}.jsonl", run, runs, processes=1)
    entries = {
        data: {name: [results[name, data, seed] for seed in args.seeds] for name in args.entrants}
        for data in args.data
    }
    print(hardware("cpu"), "\n")
    for data, own in entries.items():
        print_standings(data, own)
        print_gains(data, own)
        print_profile(data, own)
    plot(entries, RUNS / f"{stem}.png")


if __name__ == "__main__":
    main()
