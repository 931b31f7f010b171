"""Seconds per epoch of Tithe's training loop against a plain eager loop, and of bfloat16 against float32."""

import argparse

import numpy as np
import torch
from torch.nn import functional

from benchmarks.common import hardware, median_seconds, noise_data, print_table
from tithe.hyperparameters import with_defaults
from tithe.models.build import build_model
from tithe.models.catalog import settings_of
from tithe.selectors.baselines import Full, Random
from tithe.selectors.glister import Glister
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training
from tithe.workers.tuning import prepare_process

SHAPE = (28, 28, 1)
SIZES = [(16, 64), (32, 64), (64, 64), (64, 256), (128, 256), (256, 256)]  # channels, batch size


def tithe_seconds(data, config, selector, **options):
    training = Training.of(Recipe("cnn", config, selector, 100, seed=0, **options), data)
    return median_seconds(lambda: training.train_until(training.trial.epoch + 1), data.device)


def plain_seconds(data):
    """The same network, with float32 data already on the device and no per-step synchronisation."""
    config = with_defaults({}, settings_of("cnn"))
    model = build_model("cnn", config, data.info).to(data.device)
    optimizer = torch.optim.SGD(model.parameters(), lr=config["lr"], momentum=config["momentum"])
    inputs, labels = next(data.train.batches(np.arange(len(data.train)), len(data.train)))
    inputs = inputs.clone(memory_format=torch.contiguous_format)

    def epoch():
        for rows in torch.randperm(len(labels), device=data.device).split(config["batch_size"]):
            optimizer.zero_grad()
            functional.cross_entropy(model(inputs[rows]), labels[rows]).backward()
            optimizer.step()

    return median_seconds(epoch, data.device)


def compare_loops(data):
    times = {"Plain eager loop, all rows": plain_seconds(data)}
    if data.device.type == "cuda":
        times["Tithe without its CUDA graph"] = tithe_seconds(data, {}, Full(), cuda_graph=False)
    times["Tithe, all rows"] = tithe_seconds(data, {}, Full())
    times["Tithe, GLISTER 10% in every epoch"] = tithe_seconds(data, {}, Glister(check=False))
    times["Tithe, random 10%"] = tithe_seconds(data, {}, Random())
    plain = next(iter(times.values()))
    print_table(
        ["Loop", "Seconds an epoch", "Speed-up"],
        [[name, f"{seconds:.3f}", f"{plain / seconds:.1f}x"] for name, seconds in times.items()],
    )


def compare_precisions(data):
    rows = []
    for channels, batch_size in SIZES:
        config = {"channels": channels, "batch_size": batch_size, "lr": 0.01}
        single, half = (
            tithe_seconds(data, config, Full(), precision=name) for name in ("float32", "bfloat16")
        )
        automatic = Training.of(Recipe("cnn", config, Full(), 1, seed=0), data).device_model.bfloat16
        rows.append([channels, batch_size, f"{single / half:.2f}x", "bfloat16" if automatic else "float32"])
    print_table(["Channels", "Batch", "bfloat16 speed-up", "`auto` takes"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precisions", action="store_true", help="for a CPU with bfloat16 units")
    args = parser.parse_args()
    prepare_process(threads=1)
    print(hardware("cpu"), "\n")
    data = noise_data(12_800, SHAPE, torch.device("cpu"))
    compare_loops(data)
    if args.precisions:
        compare_precisions(data)


if __name__ == "__main__":
    main()
