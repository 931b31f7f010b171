"""Training functions as users write them."""

import argparse
import random
import sys
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

EPOCHS = []  # (lr, epoch) for each one trained
INTERRUPTIONS = set()  # lengths of EPOCHS at which the process "is killed"


@cache
def sets():
    inputs = torch.randn(300, 4, generator=torch.Generator().manual_seed(0))
    labels = (inputs[:, 0] + inputs[:, 1] > 0).long()
    return [
        TensorDataset(*part)
        for part in zip(inputs.split([200, 50, 50]), labels.split([200, 50, 50]), strict=True)
    ]


def note(config, epoch):
    if len(EPOCHS) in INTERRUPTIONS:
        INTERRUPTIONS.remove(len(EPOCHS))
        raise KeyboardInterrupt
    EPOCHS.append((config["lr"], epoch))


def train(config, trial):
    """`parts` names the optional lines that it has."""
    train_set, guide_set, validation_set = sets()
    parts, model = (
        config["parts"],
        nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2), nn.ReLU(), nn.Linear(8, 2)),
    )
    if "no-linear" in parts:
        model = nn.Sequential(nn.Unflatten(1, (4, 1)), nn.Conv1d(4, 2, 1), nn.Flatten())
    optimizer = torch.optim.Adam(model.parameters(), lr=config["lr"])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, trial.max_epochs)
    history, noise = [], np.random.default_rng(trial.seed)
    if "checkpoint" in parts:
        trial.checkpoint(model=model, optimizer=optimizer, schedule=schedule, history=history, noise=noise)
    sampler = None
    if "sampler" in parts:
        sampler = trial.sampler(train_set, *([model, guide_set] if "guide" in parts else []))
    workers = {"num_workers": 1, "persistent_workers": True} if "workers" in parts else {}
    loader = DataLoader(
        train_set, config.get("batch_size", 10), sampler=sampler, shuffle=sampler is None, **workers
    )
    for epoch in trial.epochs() if "epochs" in parts else range(config["length"]):
        note(config, epoch)
        model.train()
        for inputs, labels in loader:
            optimizer.zero_grad()
            cross_entropy(model(inputs + 0.01 * (random.random() + noise.random())), labels).backward()
            optimizer.step()
        schedule.step()
        loss = cross_entropy(model.eval()(validation_set.tensors[0]), validation_set.tensors[1])
        history.append(loss.item())
        trial.report(val_loss=loss, seen=np.int64(len(history)))
        (trial.folder / "logs").mkdir(exist_ok=True)
        with (trial.folder / "logs/epochs.txt").open("a") as file:
            print(epoch, file=file)
    (trial.folder / config["file"]).write_text(str(config["lr"]))


def counting(config, trial):
    for epoch in range(30):
        note(config, epoch)
        trial.report(val_loss=config["lr"] + 1 / (epoch + 1))


def parabola(config):
    EPOCHS.append((config["lr"], None))
    return (config["lr"] - 0.05) ** 2


def mistaken(config, trial):
    mistake = config["mistake"]
    if mistake == "exit":
        sys.exit(0)
    if mistake == "arguments":
        (parser := argparse.ArgumentParser()).add_argument("--data", required=True)
        parser.parse_known_args([])
    if mistake == "package":
        import not_installed  # noqa: F401
    if mistake == "state":
        trial.checkpoint(best=1.0)
    for _ in trial.epochs():
        trial.report({"name": {"val_accuracy": 1}, "vector": {"val_loss": torch.ones(3)}}.get(mistake, {}))
    if mistake == "nan":
        return {
            "val_loss": float("nan") if config["lr"] < 0.05 else config["lr"],
            "other": float("inf"),
            "note": "text",
        }
    return None if config["lr"] else 0


def on_the_specs_data(config, trial):
    model = trial.build_model()
    optimizer = torch.optim.SGD(model.parameters(), config["lr"])
    loader = DataLoader(
        rows := trial.dataset("train"), 32, sampler=trial.sampler(rows, model, trial.dataset("guide"))
    )
    for _ in trial.epochs():
        for inputs, labels in loader:
            optimizer.zero_grad()
            cross_entropy(model(inputs), labels).backward()
            optimizer.step()
    inputs, labels = next(iter(DataLoader(trial.dataset("validation"), 1000)))
    return {"accuracy": (model(inputs).argmax(1) == labels).float().mean()}
