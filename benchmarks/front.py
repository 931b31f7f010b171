"""An MLP's accuracy against its latency on Fashion-MNIST: how soon each entrant reaches a hypervolume.

Only models that were trained in full count, by their validation accuracy. All are timed again at the end, in
one process. Tithe's clock covers its whole command, and Optuna's starts once its workers have their imports
and data. Optuna cannot prune with several objectives, so one arm searches on a tenth and then trains four
points of its front. Resumable.
"""

import argparse
import json
import math
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import moocore
import numpy as np
import torch
from torch.nn import functional

from benchmarks.common import RUNS, hardware, print_table, resumable
from benchmarks.race.entrants import ROOT, timed
from benchmarks.race.tasks import CORES, SGD_SPACE
from tithe.data.device import DeviceData
from tithe.models.build import build_model
from tithe.settings import Home
from tithe.spec import parse_spec
from tithe.workers.footprint import latency
from tithe.workers.study_data import load_splits
from tithe.workers.tuning import prepare_process

SHAPE = {"layers": {"low": 1, "high": 3, "log": False}, "hidden": {"low": 16, "high": 512, "log": True}}
SPACE, BATCH = SHAPE | SGD_SPACE, 128
WORST_ACCURACY = 0.85  # the hypervolume's reference, with the largest model's latency and a tenth more
POPULATION, SHORT_TRIALS, SHORT_SHARE, FINALISTS = 10, 40, 0.1, 4
RIVALS = ("TPE", "NSGA-II", "TPE on a tenth")
HOME, CPU = Home((RUNS / "front-home").resolve()), torch.device("cpu")


def document(root, seed, epochs):
    return {
        "seed": seed,
        "data": {"source": "fashion-mnist", "root": root},
        "model": "mlp",
        "objective": ["accuracy", "latency"],
        "search": {"space": SPACE | {"batch_size": BATCH}, "max_epochs": epochs},
        "resources": {"gpus": 0, "parallel": CORES},
    }


def load(*task):
    prepare_process(threads=1)
    return DeviceData(load_splits(parse_spec(document(*task), ROOT), HOME, "front"), CPU).for_final_training()


def milliseconds(model, data):
    row = next(data.train.batches(np.arange(1), 1))[0]
    return latency(model, lambda: model(row), CPU)


def train(config, data, epochs):
    """A plain loop with a fused optimiser. It gives the validation accuracy and the latency."""
    model, rng = build_model("mlp", config, data.info), np.random.default_rng(int(torch.randint(2**31, ())))
    settings = {name: config[name] for name in ("lr", "momentum", "weight_decay")}
    optimizer = torch.optim.SGD(model.parameters(), fused=True, **settings)
    order = np.concatenate([rng.permutation(len(data.train)) for _ in range(math.ceil(epochs))])
    steps = int(epochs * len(data.train) / BATCH)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for inputs, labels in data.train.batches(order[: steps * BATCH], BATCH):
        optimizer.zero_grad()
        functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        batches, model = data.validation.batches(np.arange(len(data.validation)), 256), model.eval()
        right = sum(int((model(inputs).argmax(dim=1) == labels).sum()) for inputs, labels in batches)
    return right / len(data.validation), milliseconds(model, data)


def optuna_worker(rival, task, seconds, journal, worker, barrier):
    """One of a study's processes. It gives each full training's end, configuration and accuracy."""
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    (_, seed, epochs), data, done = task, load(*task), []
    torch.manual_seed(seed := seed * CORES + worker)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        study_name="front",
        storage=JournalStorage(JournalFileBackend(journal)),
        sampler=optuna.samplers.NSGAIISampler(population_size=POPULATION, seed=seed)
        if rival == "NSGA-II"
        else optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True),
        directions=["maximize", "minimize"],
        load_if_exists=True,
    )
    barrier.wait()
    started = time.perf_counter()

    def run(config, share):
        accuracy, taken = train(config, data, share * epochs)
        done.extend([(time.perf_counter() - started, config, accuracy)] if share == 1 else [])
        return accuracy, math.log(taken)

    def draw(trial):
        suggest = {name: trial.suggest_int if name in SHAPE else trial.suggest_float for name in SPACE}
        return {name: suggest[name](name, **bounds) for name, bounds in SPACE.items()}

    if rival != "TPE on a tenth":
        study.optimize(lambda trial: run(draw(trial), 1), timeout=seconds)
        return done
    enough = optuna.study.MaxTrialsCallback(SHORT_TRIALS, states=None)
    study.optimize(lambda trial: run(draw(trial), SHORT_SHARE), callbacks=[enough])
    barrier.wait()
    front = sorted(study.best_trials, key=lambda trial: -trial.values[0])
    for place in np.unique(np.linspace(0, len(front), FINALISTS, endpoint=False).astype(int))[worker::CORES]:
        run(front[place].params, 1)
    return done


def run_entrant(name, task, seconds):
    with tempfile.TemporaryDirectory() as scratch:
        if name == "Tithe":
            (spec := Path(scratch, "study.json")).write_text(json.dumps(document(*task)))
            command = [sys.executable, "-m", "tithe", "run", str(spec), "--json"]
            taken, output = timed(command, os.environ | {"TITHE_HOME": str(HOME.root)})
            finalists = (each for each in json.loads(output)["pareto"] if each["phase"] == "final")
            return [(taken, each["config"], each["validation_score"]) for each in finalists]
        context = multiprocessing.get_context("spawn")
        with context.Manager() as manager, ProcessPoolExecutor(CORES, context) as pool:
            barrier, journal = manager.Barrier(CORES), f"{scratch}/journal.log"
            shares = [
                pool.submit(optuna_worker, name, task, seconds, journal, each, barrier)
                for each in range(CORES)
            ]
            return sorted((each for share in shares for each in share.result()), key=lambda each: each[0])


def hypervolumes(models, timing):
    """After each model, as a share of the box from the reference to no errors at the least latency."""
    fastest, slowest = (
        math.log(timing({name: each[end] for name, each in SHAPE.items()})) for end in ("low", "high")
    )
    points = [
        (
            (1 - accuracy) / (1 - WORST_ACCURACY),
            (math.log(timing(config)) - fastest) / (1.1 * (slowest - fastest)),
        )
        for _, config, accuracy in models
    ]
    return [moocore.hypervolume(points[: count + 1], ref=1) for count in range(len(points))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "root", type=lambda text: str(Path(text).resolve()), help="a folder with Fashion-MNIST"
    )
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seconds", type=int, default=145, help="for each of Optuna's full searches")
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=RIVALS)
    args = parser.parse_args()
    HOME.create()
    data, timings = load(*(task := (args.root, args.seed, args.epochs))), {}  # decoding is nobody's time

    def timing(config):
        if (shape := tuple(config[name] for name in SHAPE)) not in timings:
            model = build_model("mlp", dict(zip(SHAPE, shape, strict=True)), data.info)
            timings[shape] = min(milliseconds(model, data) for _ in range(3))
        return timings[shape]

    runs = [(name, task, args.seconds) for name in ("Tithe", *args.rivals)]
    results = {run[0]: each for run, each in resumable(RUNS / "front.jsonl", run_entrant, runs, 1).items()}
    ours, target, rows = results["Tithe"][-1][0], hypervolumes(results["Tithe"], timing)[-1], []
    for name, models in results.items():
        volumes, end = hypervolumes(models, timing), models[-1][0]
        reached = next(
            (each[0] for each, volume in zip(models, volumes, strict=True) if volume >= target), None
        )
        ratio = f"{reached:.0f} s, {reached / ours:.1f}x" if reached else f"not in {end / ours:.1f}x"
        best = max(accuracy for *_, accuracy in models)
        rows.append([name, f"{end:.0f} s", len(models), f"{best:.2%}", f"{volumes[-1]:.4f}", ratio])
    print(hardware("cpu"), "\n")
    print_table(
        ["Entrant", "Time", "Full trainings", "Best accuracy", "Hypervolume", "Reaches Tithe's in"], rows
    )


if __name__ == "__main__":
    main()
