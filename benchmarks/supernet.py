"""One step of a full-size supernet (an alpha step and a weight step), against the same network untuned."""

import argparse

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.common import hardware, median_seconds, print_table
from benchmarks.plain_cells import make_cells_plain
from tithe.data.dataset import Examples
from tithe.data.device import DeviceData
from tithe.data.splitting import make_splits
from tithe.models.cell_spaces import CELL_SPACES
from tithe.models.supernet import Supernet
from tithe.selectors.baselines import Full
from tithe.workers.darts_pt import DartsPt
from tithe.workers.training import Recipe
from tithe.workers.tuning import prepare_process

FULL_SIZE = {"nas-bench-201": {"channels": 16, "cells": 5}, "darts": {"channels": 16, "cells": 8}}
BATCH_SIZE = 64


def noise_data(steps, device):
    """CIFAR-10's shape, with `steps` batches to an epoch. Speed does not depend on the pixels."""
    rows, rng = 2 * steps * BATCH_SIZE, np.random.default_rng(0)
    images = Examples(rng.integers(256, size=(rows, 32, 32, 3), dtype=np.uint8), np.arange(rows) % 10)
    return DeviceData(make_splits(images, images, 0.5, seed=0), device)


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
    return DartsPt(
        Recipe(space, FULL_SIZE[space] | {"tune_epochs": 1}, Full(), 100, seed=0, **options), data
    ).advance


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--spaces", nargs="+", choices=FULL_SIZE, default=["nas-bench-201"])
    args = parser.parse_args()
    prepare_process(threads=1)
    on_gpu = args.device.type == "cuda"
    steps = 10 if on_gpu else 1
    data = noise_data(steps, args.device)
    arms = {
        "Edge by edge, default layout, float32": lambda space: untuned_epoch(space, data, edge_by_edge=True),
        "Tithe's cells, default layout, float32": lambda space: untuned_epoch(
            space, data, edge_by_edge=False
        ),
        "Tithe": lambda space: tithe_epoch(space, data),
    }
    if on_gpu:
        arms["Tithe with a CUDA graph"] = lambda space: tithe_epoch(space, data, cuda_graph=True)
        arms["Tithe in bfloat16"] = lambda space: tithe_epoch(space, data, precision="bfloat16")
    print(hardware(args.device.type), "\n")
    for space in args.spaces:
        seconds = {name: median_seconds(build(space), args.device) / steps for name, build in arms.items()}
        rows = [[name, f"{each:.3f}", f"{each / seconds['Tithe']:.2f}x"] for name, each in seconds.items()]
        print_table([space, "Seconds a step", "Tithe's speed-up"], rows)


if __name__ == "__main__":
    main()
