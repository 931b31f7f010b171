"""The final training on skewed classes, with and without offsets for the guide rows' shares. Resumable."""

import argparse

import numpy as np

from benchmarks.common import RUNS, hardware, print_table, resumable
from benchmarks.selection import DATA, damaged_data
from benchmarks.small_images import add_folder_arguments
from tithe.selectors.baselines import Full
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training

EPOCHS, SEEDS = 25, [10, 11, 12]  # the default final training


def accuracy(name, folder, seed, guide_shares):
    data = damaged_data(name, folder, "skewed", seed)
    training = Training.of(
        Recipe("cnn", {"channels": 8}, Full(), EPOCHS, seed, class_shares="guide" if guide_shares else None),
        data,
    )
    training.train_until(EPOCHS)
    return 100 * training.device_model.evaluate(data.test).accuracy


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_arguments(parser, DATA)
    folders = vars(parser.parse_args())
    runs = [(name, folders[name], seed, arm) for name in DATA for seed in SEEDS for arm in (False, True)]
    results = resumable(RUNS / "skewed-final.jsonl", accuracy, runs)
    rows = []
    for name, scores in zip(DATA, np.reshape(list(results.values()), (len(DATA), -1, 2)), strict=True):
        plain, offset = scores.T
        lead = f"{np.mean(offset - plain):+.1f} ± {np.std(offset - plain):.1f}"
        rows.append([name, f"{plain.mean():.1f}", f"{offset.mean():.1f}", lead])
    print(hardware("cpu"), "\n")
    print_table(["Data", "Plain", "With offsets", "Lead"], rows)


if __name__ == "__main__":
    main()
