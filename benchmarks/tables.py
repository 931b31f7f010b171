"""From a CSV file to fitted splits, against PyArrow's reading of the same file."""

import argparse
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import csv

from benchmarks.common import hardware, print_table
from tithe.data.loading import DataPlan, prepare_splits
from tithe.data.sources import Source

REPEATS = 5


def numbers(rng, rows, columns):
    return pd.DataFrame(rng.normal(size=(rows, columns)).round(6)).add_prefix("x")


def counts(rng, rows, columns):
    return pd.DataFrame(rng.integers(256, size=(rows, columns))).add_prefix("x")


def mixed(rng, rows, columns):
    """Half numbers with gaps, a quarter whole numbers and a quarter categories, and one column of dates."""
    measured = numbers(rng, rows, columns // 2)
    words = rng.choice([f"kind {each}" for each in "abcdefghijkl"], (rows, columns // 4))
    days = np.datetime64("2020-01-01") + rng.integers(1500, size=rows)
    parts = [measured.mask(rng.random(measured.shape) < 0.05), counts(rng, rows, columns // 4 - 1)]
    table = pd.concat([*parts, pd.DataFrame(words), pd.Series(days)], axis=1)
    return table.set_axis([f"x{place}" for place in range(columns)], axis=1)


TABLES = [
    ("Fractions", numbers, 5_000, 2_000),
    ("Fractions", numbers, 5_000, 4_000),
    ("Whole numbers", counts, 5_000, 2_000),
    ("Mixed", mixed, 5_000, 2_000),
    ("Mixed", mixed, 500_000, 20),
    ("Mixed", mixed, 1_000_000, 20),
]


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def load(path):
    with tempfile.TemporaryDirectory() as cache:
        prepare_splits(DataPlan(Source(str(path), path.parent)), 0, Path(cache))


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    rng, results = np.random.default_rng(0), []
    for name, make, rows, columns in TABLES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            labels = pd.Series(rng.choice(["no", "yes"], rows), name="label")
            pd.concat([make(rng, rows, columns), labels], axis=1).to_csv(path, index=False)
            arms = partial(csv.read_csv, path), partial(pd.read_csv, path), partial(load, path)
            rounds = [list(map(seconds, arms)) for _ in range(1 + REPEATS)][1:]
        arrow, pandas, ours = map(statistics.median, zip(*rounds, strict=True))
        times = [f"{each:.2f} s" for each in (arrow, pandas, ours)]
        results.append([name, f"{rows:,} x {columns:,}", *times, f"{ours / arrow:.1f}x"])
    print(hardware("cpu"), "\n")
    print_table(["Columns", "Size", "PyArrow", "pandas", "Tithe", "Against PyArrow"], results)


if __name__ == "__main__":
    main()
