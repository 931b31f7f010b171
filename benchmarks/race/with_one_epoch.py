"""Random configurations for one epoch each, and then the best three in full (Egele et al., 2023)."""

import multiprocessing
from pathlib import Path

import numpy as np
import torch

from benchmarks.race.plain_loop import PlainTraining, conclude, load
from benchmarks.race.tasks import CORES, TRIALS, Entry

FINALISTS = 3


def draw(space, rng):
    def value(low, high, log):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))) if log else rng.uniform(low, high))

    return {name: value(**bounds) for name, bounds in space.items()}


def train(entry, number, config, share):
    torch.manual_seed(entry.seed * TRIALS + number)
    training = PlainTraining(entry, config, share).train_to()
    training.save(Path(entry.scratch, f"{number}.pt"))
    return training.scores()["error"], number


def main():
    entry = Entry.from_arguments()
    rng = np.random.default_rng(entry.seed)
    configs = [draw(entry.task.space, rng) for _ in range(TRIALS)]
    load(entry)
    with multiprocessing.get_context("fork").Pool(CORES) as pool:

        def ranked(numbers, share):
            runs = [(entry, number, configs[number], share) for number in numbers]
            return [number for _, number in sorted(pool.starmap(train, runs, chunksize=1))]

        winner = ranked(ranked(range(TRIALS), 1 / entry.task.epochs)[:FINALISTS], 1.0)[0]
    conclude(entry, configs[winner], Path(entry.scratch, f"{winner}.pt"))


if __name__ == "__main__":
    main()
