"""Ways to spend a third of the time that three fully trained finalists take, on Fashion-MNIST.

Each seed has one search, whose best three are every arm's finalists. Resumable. Times are the CPU seconds of
one thread, validation included.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import RUNS, PlainPretraining, hardware, print_table, resumable
from tithe.data.device import DeviceData
from tithe.data.loading import DataPlan, prepare_splits
from tithe.data.sources import Source
from tithe.records.trials import Outcome
from tithe.search.ranking import contenders
from tithe.search.schedulers.hyperband import Hyperband
from tithe.search.schedulers.race import open_stages, stops
from tithe.search.simulator import simulate
from tithe.seeding import derive_seed
from tithe.selectors.baselines import Full
from tithe.selectors.glister import Glister
from tithe.spec import parse_spec
from tithe.spec.plan import Plan
from tithe.workers.pretraining import Pretraining
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training
from tithe.workers.tuning import prepare_process

MAX_EPOCHS = 27
SPACE = {
    "lr": {"low": 1e-3, "high": 0.3, "log": True},
    "weight_decay": {"low": 1e-5, "high": 3e-3, "log": True},
    "dropout": {"low": 0.0, "high": 0.6},
    "channels": 8,
}
# Finalists, whether they race, full-data epochs, and pretraining.
BASELINE = {"Three in full": (3, False, MAX_EPOCHS, None)}
ARMS = {
    "Three, for fewer epochs": (3, False, 8, None),
    "Three, racing": (3, True, 18, None),
    "Two, racing": (2, True, 22, None),
    "One": (1, False, 25, None),
    "Three, racing, pretrained on a fixed tenth": (3, True, 8, Pretraining(80, "fixed", 0.1)),
    "Three, racing, pretrained on GLISTER's tenth": (3, True, 6, PlainPretraining(60, "glister", 0.1)),
}


def load(root, seed):
    prepare_process(threads=1)
    splits = prepare_splits(DataPlan(Source("fashion-mnist", Path(root))), seed, RUNS / "cache")
    return DeviceData(splits, torch.device("cpu"))


def find_finalists(root, seed):
    data, trainings = load(root, seed), {}
    search = {"algorithm": "hyperband", "space": SPACE, "trials": 12}
    plan = Plan.of(parse_spec({"data": "digits", "model": "cnn", "search": search, "seed": seed}, Path()))

    def run(job):
        recipe = Recipe(
            "cnn",
            job.config,
            Glister(check=False),
            MAX_EPOCHS,
            derive_seed(seed, job.config_id),
            seed,
            objective="accuracy",
        )
        training = trainings.setdefault(job.config_id, Training.of(recipe, data))
        training.train_until(job.epochs)
        training.report()
        return Outcome(measurements=training.trial.measurements[-1:])

    return [trial.config for trial in contenders(simulate(Hyperband(plan), run, workers=1), plan)[:3]]


def run_arm(root, seed, configs, top, race, epochs, pretraining):
    data, started = load(root, seed), time.process_time()
    epochs += pretraining.epochs if pretraining else 0
    trainings = [
        Training.of(
            Recipe(
                "cnn", dict(config), Full(), epochs, derive_seed(seed, place), seed, pretraining=pretraining
            ),
            data,
        )
        for place, config in enumerate(configs[:top])
    ]
    errors = {}
    while stages := open_stages(range(top), (), stops(epochs, race), errors):
        for stage in stages:
            training = trainings[stage.config_id]
            training.train_until(stage.epochs)
            errors[stage.config_id, stage.epochs] = (
                1 - training.device_model.evaluate(data.validation).accuracy
            )
    seconds = time.process_time() - started
    error, winner = min((error, place) for (place, reached), error in errors.items() if reached == epochs)
    device_model = trainings[winner].device_model
    # Arms are chosen on these, never on the test rows.
    held_out = (1 - error + device_model.evaluate(data.guide).accuracy) / 2
    return {"seconds": seconds, "held_out": held_out, "test": device_model.evaluate(data.test).accuracy}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="a folder with the four files of Fashion-MNIST")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    parser.add_argument("--tune", action="store_true", help="show held-out accuracy in place of the test's")
    parser.add_argument("--arms", nargs="+", choices=[*BASELINE, *ARMS], default=[*BASELINE, *ARMS])
    args = parser.parse_args()
    path, arms = RUNS / "final-phase.jsonl", {name: (BASELINE | ARMS)[name] for name in args.arms}
    finalists = resumable(path, find_finalists, [(args.root, seed) for seed in args.seeds])
    runs = {
        name: [
            (*search, tuple(tuple(config.items()) for config in configs), *arm)
            for search, configs in finalists.items()
        ]
        for name, arm in arms.items()
    }
    results = resumable(path, run_arm, [run for each in runs.values() for run in each])
    split, rows = "held_out" if args.tune else "test", []
    for name, each in runs.items():
        accuracies = [100 * results[run][split] for run in each]
        seconds = np.mean([results[run]["seconds"] for run in each])
        rows.append(
            [name, arms[name][2], f"{seconds:.0f}", f"{np.mean(accuracies):.2f}", np.round(accuracies, 2)]
        )
    print(hardware("cpu"), "\n")
    print_table(["Final phase", "Full epochs", "Seconds", f"Accuracy, {split}", "By seed"], rows)


if __name__ == "__main__":
    main()
