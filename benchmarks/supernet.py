"""One step of a full-size supernet (an alpha step and a weight step), against the same network untuned."""

import argparse

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.common import hardware, median_seconds, noise_data, print_table
from benchmarks.plain_cells import make_cells_plain
from tithe.models.cell_spaces import CELL_SPACES
from tithe.models.supernet import Supernet
from tithe.selectors.baselines import Full
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.darts_pt import DartsPt
from tithe.workers.tuning import prepare_process

FULL_SIZE = {"nas-bench-201": {"channels": 16, "cells": 5}, "darts": {"channels": 16, "cells": 8}}
BATCH_SIZE = 64


def untuned_epoch(space, data, edge_by_edge):
    """Default layout and float32. Edge by edge, the alpha step is a whole backward pass too."""
    model = Supernet(CELL_SPACES[space], data=data.info, **FULL_SIZE[space]).to(data.device)
    model = make_cells_plain(model) if edge_by_edge else model
    weights = list(model.network.parameters())
    for_alpha, for_weights = (
        torch.optim.Adam([model.alpha], 3e-4),
        torch.optim.SGD(weights, 0.025, 0.9, 0, 3e-4),
    )
    rows = np.arange(len(data.train))
    batches = [(inputs.contiguous(), labels) for inputs, labels in data.train.batches(rows, BATCH_SIZE)]

    def epoch():
        for inputs, labels in batches:
            for_alpha.zero_grad()
            functional.cross_entropy(model(inputs), labels).backward(
                inputs=None if edge_by_edge else [model.alpha]
            )
            for_alpha.step()
            for_weights.zero_grad()
            functional.cross_entropy(model(inputs), labels).backward(inputs=None if edge_by_edge else weights)
            nn.utils.clip_grad_norm_(weights, 5)
            for_weights.step()

    return epoch


def tithe_epoch(space, data, **options):
    return DartsPt.of(
        Recipe(space, FULL_SIZE[space] | {"tune_epochs": 1}, Full(), 100, seed=0, **options), data
    ).advance


def compare_steps(space, device):
    """Returns the seconds of a step in the plain loop."""
    steps = 10 if device.type == "cuda" else 1
    data = noise_data(steps * BATCH_SIZE, (32, 32, 3), device)
    arms = {
        "Edge by edge, default layout, float32": lambda: untuned_epoch(space, data, edge_by_edge=True),
        "Tithe's cells, default layout, float32": lambda: untuned_epoch(space, data, edge_by_edge=False),
        "Tithe": lambda: tithe_epoch(space, data),
    }
    if device.type == "cuda":
        arms["Tithe without its CUDA graph"] = lambda: tithe_epoch(space, data, cuda_graph=False)
        arms["Tithe in bfloat16"] = lambda: tithe_epoch(space, data, precision="bfloat16")
    seconds = {name: median_seconds(build(), device) / steps for name, build in arms.items()}
    plain = next(iter(seconds.values()))
    rows = [[name, f"{each:.3f}", f"{plain / each:.2f}x"] for name, each in seconds.items()]
    print_table([space, "Seconds a step", "Speed-up"], rows)
    return plain


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--space", choices=FULL_SIZE, default="nas-bench-201")
    space = parser.parse_args().space
    prepare_process(threads=1)
    print(hardware("cpu"), "\n")
    compare_steps(space, torch.device("cpu"))


if __name__ == "__main__":
    main()
