"""On clean data, rows drawn by scores that trials share, against redrawn random rows for as many steps."""

import argparse
import functools
from dataclasses import dataclass

import numpy as np
import torch

from benchmarks.common import RUNS, hardware, print_table, resumable
from benchmarks.dirty.__main__ import DEVICE, lead
from benchmarks.small_images import add_folder_arguments, small_splits
from tithe.data.device import DeviceData
from tithe.seeding import stream
from tithe.selectors.base import Selection, Selector, subset_size
from tithe.selectors.baselines import Full, Random
from tithe.workers.pretraining import Pretraining
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training

DATA = ["mnist", "cifar10"]
EPOCHS, FRACTION, FLOOR = 20, 0.1, 0.3
CONFIG = {"channels": 8, "batch_size": 128}


@dataclass(frozen=True)
class ByScore:
    """Draws a row in proportion to its score. With a `power` of 1, its weight undoes that."""

    scores: np.ndarray
    power: float

    def select(self, learner, epoch):
        chances = FLOOR + (1 - FLOOR) * self.scores / self.scores.mean()
        rng, count = stream(learner.seed, "scores", epoch), subset_size(FRACTION, len(chances))
        # Systematic sampling, so that each row's chance is exact and none is drawn twice.
        order = rng.permutation(len(chances))
        chances = (chances * count / chances.sum()).clip(max=1)
        ends = np.cumsum(chances[order])
        rows = order[np.searchsorted(ends, np.arange(rng.random(), ends[-1]))]
        return Selection(rows, (chances[rows] ** -self.power).astype(np.float32))


@dataclass(frozen=True)
class PretrainingWith(Pretraining):
    chosen: Selector | None = None

    def subset(self, full_q):
        return self.chosen, FRACTION


def compare(folders, name, seed):
    data = DeviceData(small_splits(name, folders[name], seed), torch.device(DEVICE))

    def trained(selector, epochs, offset=0, **options):
        training = Training.of(Recipe("cnn", CONFIG, selector, epochs, seed + offset, seed, **options), data)
        training.train_until(epochs)
        return training.device_model

    # An earlier trial's error on each row, which bounds the row's gradient. Its cost is not counted.
    chances = trained(Random(), EPOCHS, offset=1000).logits(data.train, np.arange(len(data.train))).softmax(1)
    scores = 1 - chances.cpu().numpy()[np.arange(len(data.train)), data.train.labels].astype(float)
    models = {
        "random": trained(Random(), EPOCHS),
        "Unbiased": trained(ByScore(scores, 1), EPOCHS),
        "Half-weighted": trained(ByScore(scores, 0.5), EPOCHS),
        "plain": trained(Full(), 3),
        "Pretraining, unbiased": trained(
            Full(), EPOCHS + 1, pretraining=PretrainingWith(EPOCHS, chosen=ByScore(scores, 1))
        ),
    }
    return {arm: model.evaluate(data.test).accuracy for arm, model in models.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_arguments(parser, DATA)
    parser.add_argument("--seeds", type=int, nargs="+", default=[20, 21, 22, 23, 24])
    args = parser.parse_args()
    run = functools.partial(compare, {name: getattr(args, name) for name in DATA})
    results = resumable(
        RUNS / f"importance-{DEVICE}.jsonl", run, [(name, seed) for name in DATA for seed in args.seeds]
    )
    arms, rows = {"Unbiased": "random", "Half-weighted": "random", "Pretraining, unbiased": "plain"}, []
    for name in DATA:
        runs = {
            arm: np.array([results[name, seed][arm] for seed in args.seeds])
            for arm in results[name, args.seeds[0]]
        }
        rows.append(
            [
                name,
                *(
                    f"{lead(runs[arm] - runs[base])} ({100 * runs[base].mean():.1f})"
                    for arm, base in arms.items()
                ),
            ]
        )
    print(hardware(DEVICE), "\n")
    print_table(["Data", *arms], rows)


if __name__ == "__main__":
    main()
