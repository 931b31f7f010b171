"""GLISTER against redrawn random subsets at equal time, on clean, noisy and skewed labels. Resumable."""

import argparse
import itertools
from dataclasses import replace

import numpy as np
import torch

from benchmarks.common import RUNS, hardware, print_table, resumable
from benchmarks.small_images import add_folder_arguments, small_splits
from tithe.data.dataset import Examples, Split, stratified_split
from tithe.data.device import DeviceData
from tithe.selectors.baselines import Random
from tithe.selectors.glister import Glister
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training

DATA = ["fashion-mnist", "mnist", "cifar10"]
EPOCHS, GUIDE_ROWS = 27, 1000
CONDITIONS = ["clean", "noisy", "skewed"]
OPTIMIZERS = ["sgd", "adam"]


def damaged(train, condition, rng):
    """Only the training rows are damaged; the guide, validation and test rows stay clean."""
    if condition == "noisy":
        labels = train.examples.labels.copy()
        redrawn = rng.choice(train.rows, round(0.4 * len(train.rows)), replace=False)
        labels[redrawn] = rng.integers(10, size=len(redrawn))
        return Split(Examples(train.examples.inputs, labels), train.rows)
    if condition == "skewed":
        rare = np.isin(train.labels, rng.choice(10, 5, replace=False))
        return Split(train.examples, train.rows[~rare | (rng.random(len(rare)) < 0.05)])
    return train


def damaged_data(name, folder, condition, seed):
    splits, rng = small_splits(name, folder, seed), np.random.default_rng(seed)
    train, guide = damaged(splits.train, condition, rng), splits.guide
    guide = Split(guide.examples, guide.rows[stratified_split(guide.labels, GUIDE_ROWS, rng)[0]])
    return DeviceData(replace(splits, train=train, guide=guide), torch.device("cpu"))


def compare(name, folder, optimizer, condition, seed, split):
    """Random subsets get as many more epochs as GLISTER's choosing took."""
    data = damaged_data(name, folder, condition, seed)

    def trained(selector, epochs):
        config = {"channels": 8, "optimizer": optimizer}
        training = Training.of(Recipe("cnn", config, selector, epochs, seed, selection_seed=seed), data)
        training.train_until(epochs)
        return training, 100 * training.device_model.evaluate(getattr(data, split)).accuracy

    glister, accuracy = trained(Glister(), EPOCHS)
    epochs = round(EPOCHS * (1 + glister.subset.clock.seconds / glister.trial.training_seconds))
    return accuracy, trained(Random(), epochs)[1], epochs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_arguments(parser, DATA)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    parser.add_argument("--split", default="test", help="use validation when choosing defaults")
    args = parser.parse_args()
    cells = {
        (name, optimizer, condition): [
            (name, getattr(args, name), optimizer, condition, seed, args.split) for seed in args.seeds
        ]
        for name, optimizer, condition in itertools.product(DATA, OPTIMIZERS, CONDITIONS)
    }
    results = resumable(RUNS / "selection.jsonl", compare, [run for runs in cells.values() for run in runs])

    def cell(*key):
        glister, random, epochs = np.array([results[run] for run in cells[key]]).T
        lead = glister - random
        return f"{lead.mean():+.2f} ± {lead.std():.2f} ({random.mean():.1f}; {epochs.mean():.0f})"

    print(f"{hardware('cpu')}; GLISTER's lead in {args.split} accuracy (random's accuracy; its epochs)\n")
    rows = itertools.product(DATA, OPTIMIZERS)
    print_table(
        ["Data", "Optimiser", *CONDITIONS],
        [[*row, *(cell(*row, each) for each in CONDITIONS)] for row in rows],
    )


if __name__ == "__main__":
    main()
