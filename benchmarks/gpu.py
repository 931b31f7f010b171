"""Checks CUDA's gradients against the CPU's, then times the loop, packs and selection against plain PyTorch.

It needs only torch and NumPy, and no data. Without a GPU it times small versions on the CPU.
"""

import argparse
import sys
import time
from unittest import mock

import numpy as np
import torch

from benchmarks import loop, packs, supernet
from benchmarks.common import hardware, median_seconds, noise_data, print_table
from tithe.models.catalog import BUILTIN_MODELS
from tithe.models.cell_spaces import CELL_SPACES
from tithe.selectors.baselines import Full
from tithe.selectors.glister import Glister
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.darts_pt import DartsPt
from tithe.workers.trainables.training import Training
from tithe.workers.tuning import prepare_process

SPACE = "nas-bench-201"
NETWORKS = [*((Training, each) for each in BUILTIN_MODELS), *((DartsPt, each) for each in CELL_SPACES)]
TOLERANCE = 0.03  # rounding moves some ReLUs and maxima; a wrong kernel is off by far more


def gradient_error(trainable, name):
    """How far one batch's gradient on the GPU is from the CPU's, as a share of that one's norm."""

    def gradient(device):
        config = {"channels": 8, "cells": 3} | (
            {"tune_epochs": 1} if trainable is DartsPt else {"dropout": 0.0}
        )
        data = noise_data(32, (16, 16, 3), torch.device(device))
        model = trainable.of(Recipe(name, config, Full(), 1, seed=1, precision="float32"), data).device_model
        inputs, labels = next(model.batches(data.train, np.arange(32), 32))
        model.scoring.loss(model.forward(inputs), labels).backward()
        return torch.cat(
            [each.grad.flatten() for each in model.module.parameters() if each.grad is not None]
        ).cpu()

    with mock.patch("torch.randn_like", torch.zeros_like):  # each device draws other noise for S4
        on_gpu, on_cpu = gradient("cuda"), gradient("cpu")
    return float((on_gpu - on_cpu).norm() / on_cpu.norm())


def check_gradients():
    errors = {
        f"{name}{' supernet' * (kind is DartsPt)}": gradient_error(kind, name) for kind, name in NETWORKS
    }
    print_table(["Network", "Its gradient's error"], [[name, f"{each:.0e}"] for name, each in errors.items()])
    if not all(each < TOLERANCE for each in errors.values()):
        sys.exit("CUDA's gradients are wrong, so its times would mean nothing")


def time_selection(rows, device):
    subset = Training.of(Recipe("cnn", {}, Glister(), 2, seed=0), noise_data(rows, loop.SHAPE, device)).subset
    return median_seconds(lambda: subset.refresh(1, Glister(check=False)), device)


def time_search(device, rows, epochs, tune_epochs, plain_step):
    """The plain loop is not run through: its time is its measured step's, times the supernet's steps."""
    method = supernet.FULL_SIZE[SPACE] | {"tune_epochs": tune_epochs}
    recipe = Recipe(SPACE, method, Glister(check=False), epochs, seed=0)
    search, started, supernet_seconds = (
        DartsPt.of(recipe, noise_data(rows, (32, 32, 3), device)),
        time.perf_counter(),
        0,
    )
    while not search.finished:
        search.advance()
        if search.trial.epoch <= epochs and not search.projection.decisions:
            supernet_seconds = time.perf_counter() - started
    whole, plain = time.perf_counter() - started, plain_step * epochs * search.subset.steps
    print_table(
        ["Search", "With its projection", "The supernet alone", "Plain steps for that", "Speed-up"],
        [
            [
                SPACE,
                f"{whole:.0f} s",
                f"{supernet_seconds:.0f} s",
                f"{plain:.0f} s",
                f"{plain / supernet_seconds:.1f}x",
            ]
        ],
    )


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    prepare_process(threads=1)
    device = torch.device("cuda" if (on_gpu := torch.cuda.is_available()) else "cpu")
    print(hardware(device.type), "" if on_gpu else "\nThere is no GPU, so no gradients are compared.", "\n")
    if on_gpu:
        check_gradients()
    rows = 48_000 if on_gpu else 4_800
    loop.compare_loops(noise_data(rows, loop.SHAPE, device))
    packs.compare_packs(device)
    seconds = [f"{time_selection(rows, each):.3f} s" for each in (torch.device("cpu"), device)]
    print_table(["Selection", "One core", device.type], [[f"{rows // 10:,} of {rows // 5:,} rows", *seconds]])
    if on_gpu:
        loop.compare_precisions(noise_data(12_800, loop.SHAPE, device))
        time_search(
            device, 25_000, epochs=20, tune_epochs=1, plain_step=supernet.compare_steps(SPACE, device)
        )


if __name__ == "__main__":
    main()
