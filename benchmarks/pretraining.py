"""The subset pretraining paper's experiment on MNIST and CIFAR-10, and the comparisons that it lacks.

Resumable. Times are the CPU seconds of one thread, without the scoring.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import RUNS, PlainPretraining, hardware, print_table, resumable
from tithe.data.device import DeviceData
from tithe.data.loading import DataPlan, prepare_splits
from tithe.data.sources import Source
from tithe.seeding import stream
from tithe.selectors.base import Selection
from tithe.selectors.baselines import Full
from tithe.workers.pretraining import Pretraining
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training
from tithe.workers.tuning import prepare_process

ADAM = {"optimizer": "adam", "lr": 1e-3, "schedule": "constant"}
RATIO = 10
PARTS = [2, 4, 8, 16, 32, 64, 128]
FURTHER_PARTS = [8, 32]
FURTHER_ARMS = {"GLISTER, Adam": ("glister", "same"), "Fixed, conjugate gradient": ("fixed", "cg")}
SLICES = 4  # of each of the baseline's epochs, so that it can be read at any time
SCORED_ROWS = 5000
LONG_EPOCHS = 200
CURVES = {
    "subset": "Subset, after pretraining",
    "train_before": "Training set, after pretraining",
    "test_before": "Test set, after pretraining",
    "train_after": "Training set, after fine-tuning",
    "test_after": "Test set, after fine-tuning",
}


@dataclass(frozen=True)
class Sliced:
    """Plain full-data training, with each epoch cut into slices."""

    def select(self, learner, epoch):
        order = stream("slices", epoch // SLICES).permutation(len(learner.train_labels))
        return Selection(np.array_split(order, SLICES)[epoch % SLICES])


def load(path, name, seed):
    source = Source("mnist", Path(path)) if name == "MNIST" else Source(str(Path(path).absolute()), Path())
    return prepare_splits(DataPlan(source, validation=0.04), seed, RUNS / "cache")


def measure(path, name, seed, epochs, device, parts, selector, optimizer):
    prepare_process(threads=1)
    data = DeviceData(load(path, name, seed), torch.device(device))
    clock = time.process_time if device == "cpu" else time.perf_counter
    total = (RATIO + 1) * epochs
    if parts == 1:
        training = Training.of(Recipe("plain-cnn", ADAM, Sliced(), total * SLICES, seed), data)
    else:
        pretraining = PlainPretraining(RATIO * epochs, selector, 1 / parts, optimizer)
        training = Training.of(
            Recipe("plain-cnn", ADAM, Full(), total, seed, seed, pretraining=pretraining), data
        )
    result = {"seconds": 0, "q": training.q / parts, "curve": [[0, 1 / data.info.classes]]}

    def train(until):
        started = clock()
        training.train_until(until)
        result["seconds"] += clock() - started

    def loss(split, rows=None):
        rows = np.arange(len(split)) if rows is None else rows
        return training.device_model.evaluate(split, stream("scored").permutation(rows)[:SCORED_ROWS]).loss

    if parts == 1:
        for until in [
            *range(SLICES * epochs, 4 * SLICES * epochs),
            *(SLICES * epochs * each for each in (4, 5, 6, 7, 10)),
        ]:
            train(until)
            result["curve"].append([result["seconds"], training.device_model.evaluate(data.test).accuracy])
    else:
        train(RATIO * epochs)
    subset = None if parts == 1 else training.subset.selection.rows
    result |= {
        "subset": loss(data.train, subset),
        "train_before": loss(data.train),
        "test_before": loss(data.test),
    }
    train(total * (SLICES if parts == 1 else 1))
    accuracy = training.device_model.evaluate(data.test).accuracy
    result["curve"].append([result["seconds"], accuracy])
    return result | {"train_after": loss(data.train), "test_after": loss(data.test), "accuracy": accuracy}


def descend_for_long(path, seed, device, optimizer):
    """Ten passes are too few for a full-batch method, so here each gets many, on the smallest subset."""
    prepare_process(threads=1)
    data = DeviceData(load(path, "MNIST", seed), torch.device(device))
    pretraining = Pretraining(LONG_EPOCHS, "fixed", 1 / PARTS[-1], optimizer)
    training = Training.of(
        Recipe("plain-cnn", ADAM, Full(), LONG_EPOCHS + 1, seed, seed, pretraining=pretraining), data
    )
    training.train_until(LONG_EPOCHS)
    evaluate = training.device_model.evaluate
    return [
        optimizer,
        f"{evaluate(data.train, training.subset.selection.rows).loss:.1e}",
        f"{evaluate(data.test).accuracy:.2%}",
    ]


def plot(results, path):
    import matplotlib.pyplot as plt

    figure, rows = plt.subplots(len(results), 3, figsize=(13, 3.6 * len(results)), layout="constrained")
    for (name, runs), (losses, times, race) in zip(results.items(), rows, strict=True):
        fractions = [1 / parts for parts in (1, *PARTS)]
        fixed = [runs[parts, "fixed", "same"] for parts in (1, *PARTS)]
        for key, label in CURVES.items():
            losses.plot(
                fractions, [run[key] for run in fixed], "o--" if "after" not in key else "o-", label=label
            )
        losses.axvline(1 / fixed[0]["q"], color="grey", linestyle=":", label="Q = 1")
        losses.set(yscale="log", ylabel="Loss", title=f"{name}: losses")
        times.plot(fractions, [100 * run["seconds"] / fixed[0]["seconds"] for run in fixed], "o-")
        times.set(ylabel="Time, % of the baseline's", ylim=(0, 105), title=f"{name}: time")
        for axes in (losses, times):
            axes.set_xscale("log", base=2)
            axes.set_xticks(fractions, ["1", *(f"1/{parts}" for parts in PARTS)])
            axes.set_xlabel("Subset")
        seconds, accuracy = np.array(fixed[0]["curve"][1:]).T
        race.plot(seconds, 100 * accuracy, color="black", label="Plain training on all the data")
        arms = {"Fixed, Adam": ("fixed", "same")} | FURTHER_ARMS
        for label, arm in arms.items():
            points = [run for (parts, *rest), run in runs.items() if parts > 1 and tuple(rest) == arm]
            race.plot(
                [run["seconds"] for run in points],
                [100 * run["accuracy"] for run in points],
                "o",
                label=label,
            )
        race.set(xlabel="Seconds", ylabel="Test accuracy, %", title=f"{name}: at equal time")
    rows[0][1].legend(*rows[0][0].get_legend_handles_labels(), fontsize=8, title="Losses, at the left")
    rows[0][2].legend(fontsize=8)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", help="a folder with the four files of MNIST")
    parser.add_argument("cifar", help="a folder with CIFAR-10 as Parquet files")
    parser.add_argument(
        "--epochs", type=int, default=1, help="of fine-tuning; pretraining gets ten times as many"
    )
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--plot", type=Path, default=RUNS / "pretraining.png")
    args = parser.parse_args()
    arms = [(parts, "fixed", "same") for parts in (1, *PARTS)]
    arms += [(parts, *arm) for parts in FURTHER_PARTS for arm in FURTHER_ARMS.values()]
    sets = {"MNIST": args.mnist, "CIFAR-10": args.cifar}
    runs = {
        (name, arm): (path, name, args.seed, args.epochs, args.device, *arm)
        for arm in arms
        for name, path in sets.items()
    }
    measured = resumable(RUNS / "pretraining.jsonl", measure, list(runs.values()))
    results = {name: {arm: measured[runs[name, arm]] for arm in arms} for name in sets}
    plot(results, args.plot)
    print(hardware(args.device), "\n")
    runs = [(args.mnist, args.seed, args.device, optimizer) for optimizer in ("same", "cg", "lbfgs")]
    rows = resumable(RUNS / "pretraining.jsonl", descend_for_long, runs).values()
    print_table([f"MNIST, 1/{PARTS[-1]}, {LONG_EPOCHS} passes", "Subset loss", "Test accuracy"], rows)
    for name, found in results.items():
        baseline = found[arms[0]]
        print_table(
            [
                name,
                "Selector",
                "Optimiser",
                "Q",
                "Time",
                "Test accuracy",
                "Plain training in that time",
                "Subset loss",
            ],
            [
                [
                    f"1/{parts}",
                    selector,
                    optimizer,
                    f"{run['q']:.2f}",
                    f"{run['seconds'] / baseline['seconds']:.0%}",
                    f"{run['accuracy']:.2%}",
                    f"{np.interp(run['seconds'], *np.array(baseline['curve']).T):.2%}",
                    f"{run['subset']:.3f}",
                ]
                for (parts, selector, optimizer), run in found.items()
            ],
        )


if __name__ == "__main__":
    main()
