"""One GLISTER selection by Tithe and by CORDS, with the same network, rows and settings, on one core.

CORDS goes in a folder of its own: pip install --no-deps --target FOLDER cords==0.0.4
"""

import argparse
import importlib
import logging
import multiprocessing
import sys
import time
import types
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.common import hardware, print_table
from benchmarks.small_images import add_folder_arguments, small_splits
from tithe.data.device import DeviceData
from tithe.selectors.baselines import Random
from tithe.selectors.glister import Glister
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training

DATA, WIDTH, ROUNDS, STEP, LOADER_ROWS = "fashion-mnist", 128, 15, 1e-4, 1000


class ForCords(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.body, self.head = model[:-1], model[-1]

    def get_embedding_dim(self):
        return WIDTH

    def forward(self, inputs, last, freeze):
        with torch.no_grad():
            features = self.body(inputs)
        return self.head(features), features


class Batches(list):
    """Ready in memory, so that CORDS pays nothing for a DataLoader."""

    def __init__(self, split):
        super().__init__(split.batches(np.arange(len(split)), LOADER_ROWS))
        self.sampler = range(len(split))


def cords_selection(training, cords_folder):
    # Its package imports every other method's dependencies, so only the one module is loaded.
    sys.modules["strategies"] = package = types.ModuleType("strategies")
    package.__path__ = [str(Path(cords_folder, "cords/selectionstrategies/SL"))]
    data, model = training.device_model.data, ForCords(training.model).eval()
    loss, log = nn.CrossEntropyLoss(reduction="none"), logging.getLogger()
    problem = Batches(data.train), Batches(data.guide), model, loss, STEP, "cpu", data.info.classes
    strategy = importlib.import_module("strategies.glisterstrategy").GLISTERStrategy(
        *problem, True, "Supervised", "RGreedy", log, ROUNDS
    )
    return lambda: strategy.select(len(data.train) // 10, model.state_dict())[0]


def tithe_selection(training):
    def select():
        training.subset.refresh(1, Glister(pool="all", guide_rows="all", greedy="rounds", step=STEP))
        return training.subset.selection.rows.tolist()

    return select


def kilobytes(field):
    return next(
        int(line.split()[1])
        for line in Path("/proc/self/status").read_text().splitlines()
        if line.startswith(field)
    )


def measure(folder, classes, cords_folder):
    """For 100 classes, each of the ten is split at random."""
    splits = small_splits(DATA, folder, seed=10)
    labels = splits.train.examples.labels
    labels += 10 * np.random.default_rng(0).integers(classes // 10, size=len(labels))
    data = DeviceData(replace(splits, info=replace(splits.info, classes=classes)), torch.device("cpu"))
    training = Training.of(Recipe("cnn", {"channels": 8, "hidden": WIDTH}, Random(), 5, seed=0), data)
    training.train_until(5)
    select = cords_selection(training, cords_folder) if cords_folder else tithe_selection(training)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, started = kilobytes("VmRSS"), time.perf_counter()
    rows = select()
    return time.perf_counter() - started, (kilobytes("VmHWM") - before) / 1e3, set(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_arguments(parser, [DATA])
    parser.add_argument("cords", help="the folder that CORDS is in")
    args, rows = parser.parse_args(), []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for classes in (10, 100):
            theirs, ours = (
                pool.submit(measure, getattr(args, DATA), classes, each).result()
                for each in (args.cords, None)
            )
            times = f"{theirs[0]:.1f} s", f"{ours[0]:.2f} s", f"{theirs[0] / ours[0]:.0f}x"
            memory = f"{theirs[1]:.0f} MB", f"{ours[1]:.0f} MB", f"{theirs[1] / ours[1]:.0f}x"
            rows.append([classes, *times, *memory, f"{len(theirs[2] & ours[2]) / len(ours[2]):.0%}"])
    print(hardware("cpu"), "\n")
    print_table(
        ["Classes", "CORDS", "Tithe", "Speed-up", "CORDS adds", "Tithe adds", "Less", "Same rows"], rows
    )


if __name__ == "__main__":
    main()
