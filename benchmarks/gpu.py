"""Checks CUDA against the CPU, then times the loop, selection and a search against plain eager PyTorch.

It needs torch, NumPy, pytest and Hypothesis, and no data.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import torch

from benchmarks import loop, supernet
from benchmarks.common import hardware, median_seconds, noise_data, print_table
from tithe.selectors.glister import Glister
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.darts_pt import DartsPt
from tithe.workers.trainables.training import Training
from tithe.workers.tuning import prepare_process

SPACE = "nas-bench-201"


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
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no CUDA device")
    if subprocess.run(
        [sys.executable, "-m", "pytest", "-q", Path(__file__).parents[1] / "tests/test_gpu.py"]
    ).returncode:
        sys.exit("CUDA results are wrong, so their times would mean nothing")
    prepare_process(threads=1)
    device = torch.device("cuda")
    print(hardware("cuda"), "\n")
    loop.compare_loops(noise_data(48_000, loop.SHAPE, device))
    loop.compare_precisions(noise_data(12_800, loop.SHAPE, device))
    seconds = [f"{time_selection(48_000, each):.3f} s" for each in (torch.device("cpu"), device)]
    print_table(["Selection", "One core", "GPU"], [["4,800 of 9,600 rows", *seconds]])
    time_search(device, 25_000, epochs=100, tune_epochs=5, plain_step=supernet.compare_steps(SPACE, device))


if __name__ == "__main__":
    main()
