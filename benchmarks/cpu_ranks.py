"""A training on two CPU cores: one thread, two threads, and two ranks of one thread each."""

import argparse
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

import torch

from benchmarks.common import hardware, noise_data, print_table
from tithe.selectors.baselines import Full
from tithe.workers.ranks import ALONE, Ranks
from tithe.workers.recipe import Recipe
from tithe.workers.rendezvous import Rendezvous
from tithe.workers.trainables.data_parallel import ParallelTraining
from tithe.workers.trainables.training import Training
from tithe.workers.trial import TrialContext
from tithe.workers.tuning import prepare_process

CASES = [((28, 28, 1), 64), ((28, 28, 1), 256), ((32, 32, 3), 256)]  # an image's shape, and the batch size


def step_milliseconds(shape, batch_size, steps, threads, ranks=ALONE):
    prepare_process(threads)
    data = noise_data(steps * batch_size, shape, device := torch.device("cpu"))
    recipe = Recipe("cnn", {"batch_size": batch_size, "optimizer": "muon"}, Full(), 4, seed=0)
    with ranks.joined(device):
        kind = ParallelTraining if ranks.rendezvous else Training
        training, ends = kind(recipe.config, TrialContext(recipe, data, ranks=ranks)), []
        for epoch in range(recipe.max_epochs):  # the first warms up
            training.train_until(epoch + 1)
            ends.append(time.perf_counter())
    return statistics.median(later - earlier for earlier, later in pairwise(ends)) / steps * 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20, help="in each of four epochs")
    steps, rows = parser.parse_args().steps, []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        for shape, size in CASES:
            times = [step_milliseconds(shape, size, steps, threads) for threads in (1, 2)]
            rendezvous = Rendezvous("127.0.0.1")
            second = other.submit(step_milliseconds, shape, size, steps, 1, Ranks(1, 2, rendezvous.address))
            times.append(step_milliseconds(shape, size, steps, 1, Ranks(0, 2, rendezvous.address)))
            second.result()
            rows.append([" x ".join(map(str, shape)), size, *(f"{each:.1f}" for each in times)])
    print(hardware("cpu"), "\n")
    print_table(["`cnn` on", "Batch", "One thread, ms a step", "Two threads", "Two ranks"], rows)


if __name__ == "__main__":
    main()
