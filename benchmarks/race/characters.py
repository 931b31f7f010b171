"""The race's character model, in a loop of the user's own."""

import functools
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

from benchmarks.race.networks import LanguageModel
from benchmarks.race.optimizers import optimizer_and_schedule

CONTEXT, LETTERS, HELD_OUT = 32, 128, 0.05


@functools.cache
def windows(path):
    """Training, validation and test windows, in the text's order."""
    letters = torch.frombuffer(bytearray(Path(path).read_bytes()), dtype=torch.uint8).long()
    rows = letters.unfold(0, CONTEXT + 1, CONTEXT)
    held_out = int(HELD_OUT * len(rows))
    parts = rows.split([len(rows) - 2 * held_out, held_out, held_out])
    return dict(zip(("train", "validation", "test"), parts, strict=True))


def build(config):
    return LanguageModel(LETTERS, CONTEXT, LETTERS, config["dropout"], width=48)


def loss_of(model, rows):
    return cross_entropy(model(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten())


@torch.no_grad()
def held_out_loss(model, rows):
    model.eval()
    return sum(loss_of(model, part).item() * len(part) for part in rows.split(64)) / len(rows)


def train(config, trial):
    data, model = windows(config["text"]), build(config)
    loader = DataLoader(range(len(data["train"])), config["batch_size"], sampler=trial.sampler(data["train"]))
    optimizer, schedule = optimizer_and_schedule(
        config["optimizer"], model, config, trial.max_epochs * len(loader)
    )
    trial.checkpoint(model=model, optimizer=optimizer, schedule=schedule)
    for _ in trial.epochs():
        model.train()
        for rows in loader:
            optimizer.zero_grad()
            loss_of(model, data["train"][rows]).backward()
            optimizer.step()
            schedule.step()
        trial.report(loss=held_out_loss(model, data["validation"]))
    if trial.is_final:
        trial.report(test_loss=held_out_loss(model, data["test"]))
