"""One network trained on 10% subsets: GLISTER against random, on clean, noisy and skewed labels."""

import argparse
import functools
import itertools
import multiprocessing
from dataclasses import replace

import numpy as np
import torch

from benchmarks.common import hardware, print_table, read_mnist_layout
from tithe.data.dataset import Examples, Split
from tithe.data.device import DeviceData
from tithe.data.splitting import make_splits
from tithe.selectors.baselines import Random
from tithe.selectors.glister import Glister
from tithe.workers.training import Recipe, Training
from tithe.workers.tuning import prepare_process

EPOCHS = 27
CONDITIONS = ["clean", "noisy", "skewed"]
OPTIMIZERS = ["sgd", "adam"]
ARMS = {
    "Random, fixed": (Random(refresh="never"), EPOCHS),
    "Random, redrawn": (Random(), EPOCHS),
    "Random, redrawn, 45 epochs": (Random(), 45),  # about the time that GLISTER's 27 take on a CPU
    "GLISTER, default": (Glister(), EPOCHS),
    "GLISTER, published recipe": (
        Glister(
            refresh=10,
            pool="all",
            guide_rows="all",
            greedy="rounds",
            gradient="bias",
            per_class=True,
            step=0.025,
        ),
        EPOCHS,
    ),
}

read_once = functools.cache(read_mnist_layout)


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


def accuracy(root, device, split, selector, epochs, config, condition, seed):
    prepare_process(threads=1)
    splits = make_splits(*read_once(root), 0.2, seed)
    splits = replace(splits, train=damaged(splits.train, condition, np.random.default_rng(seed)))
    data = DeviceData(splits, torch.device(device))
    training = Training(Recipe("cnn", config, selector, epochs, seed, selection_seed=seed), data)
    training.train_until(epochs)
    return 100 * training.harness.evaluate(getattr(data, split)).accuracy


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="a folder with the four files of MNIST or Fashion-MNIST")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12, 13, 14])
    parser.add_argument("--split", default="test", help="use validation when choosing defaults")
    args = parser.parse_args()
    columns = list(itertools.product(OPTIMIZERS, CONDITIONS))
    runs = [
        (args.root, args.device, args.split, *arm, {"optimizer": optimizer}, condition, seed)
        for arm, (optimizer, condition), seed in itertools.product(ARMS.values(), columns, args.seeds)
    ]
    with multiprocessing.get_context("spawn").Pool(args.processes) as pool:
        scores = np.reshape(pool.starmap(accuracy, runs, chunksize=1), (len(ARMS), len(columns), -1))
    print(
        f"{hardware(args.device)}; {args.split} accuracy, mean ± standard deviation over seeds {args.seeds}\n"
    )
    print_table(
        ["Subset", *(f"{optimizer}, {condition}" for optimizer, condition in columns)],
        [
            [name, *(f"{cell.mean():.1f} ± {cell.std():.1f}" for cell in row)]
            for name, row in zip(ARMS, scores, strict=True)
        ],
    )


if __name__ == "__main__":
    main()
