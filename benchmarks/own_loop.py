"""What Tithe adds to a loop of the user's own: to each epoch, and to each trial."""

import argparse
import os
import statistics
import tempfile
import time

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

import tithe
from benchmarks.common import hardware, print_table
from tithe.workers.tuning import prepare_process

EPOCHS, ROWS, TRIALS = 10, 15_000, 200


def train(config, trial=None):
    """The same loop with and without a trial. Returns its seconds an epoch, set-up included."""
    started = time.perf_counter()
    rows = TensorDataset(torch.randn(ROWS, 512), torch.randint(10, (ROWS,)))
    model = nn.Sequential(nn.Linear(512, 1024), nn.ReLU(), nn.Linear(1024, 10))
    optimizer = torch.optim.AdamW(model.parameters(), config["lr"])
    if trial:
        trial.checkpoint(model=model, optimizer=optimizer)
    loader = (
        DataLoader(rows, 64, sampler=trial.sampler(rows)) if trial else DataLoader(rows, 64, shuffle=True)
    )
    for _ in trial.epochs() if trial else range(EPOCHS):
        for inputs, labels in loader:
            optimizer.zero_grad()
            (loss := cross_entropy(model(inputs), labels)).backward()
            optimizer.step()
        if trial:
            trial.report(loss=loss)
    return {"epoch": (time.perf_counter() - started) / EPOCHS}


def time_epochs(pairs):
    """Tithe's time is the whole job's, with its checkpoints. Plain runs come before and after each."""
    spec = {"train": train, "objective": "loss", "search": {"space": {"lr": 1e-4}, "max_epochs": EPOCHS}}
    spec["resources"] = {"parallel": 1}  # or the trial would take a second thread
    prepare_process(threads=1)  # as a worker does
    plain, tuned = [train({"lr": 1e-4})["epoch"]], []
    for _ in range(pairs):
        tuned.append(tithe.run(spec).cost.final_worker_seconds / EPOCHS)
        plain.append(train({"lr": 1e-4})["epoch"])
    before, after = statistics.median(plain), statistics.median(tuned)
    print_table(
        ["A plain epoch", "In a trial", "Added"],
        [[f"{before:.3f} s", f"{after:.3f} s", f"{after / before - 1:.1%}"]],
    )


def time_trials():
    rows, space = [], {name: {"low": -1.0, "high": 1.0} for name in "xy"}
    for algorithm in ("auto", "bohb", "hyperband"):
        started = time.perf_counter()
        study = tithe.run(
            {
                "train": lambda config: config["x"] ** 2 + config["y"] ** 2,
                "direction": "min",
                "search": {"algorithm": algorithm, "space": space, "trials": TRIALS},
            }
        )
        whole = time.perf_counter() - started
        rows.append([f"`{algorithm}`", f"{TRIALS / study.cost.search_seconds:.0f}", f"{whole:.1f} s"])
    print_table([f"{TRIALS} trivial trials", "Each second", "The whole call"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    pairs = parser.parse_args().pairs
    print(hardware("cpu"), "\n")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ["TITHE_HOME"] = home
        if pairs:
            time_epochs(pairs)
        time_trials()


if __name__ == "__main__":
    main()
