"""The peers' training: plain PyTorch on float tensors in memory, with no per-row Python."""

import functools
import json
import math
from pathlib import Path

import torch
from torch.nn import functional

from benchmarks.race.setup import CORES, MAX_EPOCHS, NETWORK, REPORTS
from benchmarks.small_images import study_splits
from tithe.data.preparation import preparation
from tithe.models.networks import cnn
from tithe.settings import Home

SCORING_ROWS = 500


@functools.cache
def load(entry):
    """The same rows, normalised in the same way, as Tithe's study with that seed."""
    splits = study_splits(entry.section, entry.seed, Home(Path(entry.home)))
    tensors = {}
    for name in ("train", "validation", "test"):
        split = getattr(splits, name)
        inputs = preparation(splits.info)(torch.from_numpy(split.examples.inputs[split.rows]))
        tensors[name] = inputs.clone(memory_format=torch.contiguous_format), torch.from_numpy(split.labels)
    return splits.info, tensors


class PlainTraining:
    def __init__(self, entry, config, epochs, threads=1):
        torch.set_num_threads(threads)
        info, self.data = load(entry)
        torch.set_flush_denormal(True)
        self.model = cnn(config | NETWORK | {"blocks": 2}, info)
        settings = {name: config[name] for name in ("lr", "momentum", "weight_decay")}
        self.optimizer = torch.optim.SGD(self.model.parameters(), **settings)
        steps = epochs * len(self.data["train"][1]) / NETWORK["batch_size"]
        self.steps_a_report = math.ceil(steps / REPORTS)
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(
            self.optimizer, self.steps_a_report * REPORTS
        )
        self.batches = []

    def train_to_next_report(self):
        inputs, labels = self.data["train"]
        self.model.train()
        for _ in range(self.steps_a_report):
            self.batches = self.batches or list(torch.randperm(len(labels)).split(NETWORK["batch_size"]))
            rows = self.batches.pop()
            self.optimizer.zero_grad()
            functional.cross_entropy(self.model(inputs[rows]), labels[rows]).backward()
            self.optimizer.step()
            self.schedule.step()

    @torch.no_grad()
    def accuracy(self, split):
        inputs, labels = self.data[split]
        self.model.eval()
        guesses = torch.cat([self.model(chunk).argmax(dim=1) for chunk in inputs.split(SCORING_ROWS)])
        return (guesses == labels).float().mean().item()

    def save(self, path):
        torch.save([each.state_dict() for each in (self.model, self.optimizer, self.schedule)], path)

    def restore(self, path):
        for each, state in zip((self.model, self.optimizer, self.schedule), torch.load(path), strict=True):
            each.load_state_dict(state)


def conclude(entry, config, checkpoint, reports):
    """Print the result. A full search has trained its winner already; a shortened one trains it now."""
    torch.manual_seed(entry.seed)
    training = PlainTraining(entry, config, MAX_EPOCHS, threads=CORES)
    if entry.share == 1:
        training.restore(checkpoint)
    else:
        for _ in range(REPORTS):
            training.train_to_next_report()
    scores = {split: training.accuracy(split) for split in ("validation", "test")}
    epochs = reports / REPORTS * MAX_EPOCHS * entry.share
    print(json.dumps(scores | {"config": config, "search_epochs": epochs}))
