"""What every entrant in the race is given: five tasks, each with its data, network, space and length."""

import json
import sys
from dataclasses import dataclass, field, replace

CORES = 2
TRIALS, ETA = 40, 3  # of a peer's Hyperband
RUNGS = (1 / ETA**2, 1 / ETA, 1)  # it validates only after these shares of a run


def log_range(low, high):
    return {"low": low, "high": high, "log": True}


def even_range(low, high):
    return {"low": low, "high": high, "log": False}


SGD_SPACE = {
    "lr": log_range(1e-3, 0.3),
    "momentum": even_range(0.5, 0.95),
    "weight_decay": log_range(1e-5, 3e-3),
    "dropout": even_range(0.0, 0.6),
}
ADAMW_SPACE = {
    "lr": log_range(1e-4, 3e-2),
    "weight_decay": log_range(1e-3, 1.0),
    "dropout": even_range(0.0, 0.5),
}
MUON_SPACE = {
    "lr": log_range(3e-3, 3e-2),
    "weight_decay": log_range(0.03, 1.0),
    "dropout": even_range(0.0, 0.2),
}
SPACES = {"sgd": SGD_SPACE, "adamw": ADAMW_SPACE, "muon": MUON_SPACE}
USUAL = {  # what someone who does not search would write
    "sgd": {"lr": 0.05, "momentum": 0.9, "weight_decay": 5e-4, "dropout": 0.2},
    "adamw": {"lr": 1e-3, "weight_decay": 1e-2, "dropout": 0.1},
}


@dataclass(frozen=True)
class Task:
    """The network's size and the batch's are fixed, so nobody gains by smaller ones."""

    title: str
    model: str  # a builder in networks.py
    objective: str
    optimizer: str
    batch_size: int
    epochs: int
    data: dict = field(default_factory=dict)  # the spec's section, without its path

    @property
    def space(self):
        return SPACES[self.optimizer]

    def error(self, score):
        """A score of the objective, as a number that is better when lower."""
        return 1 - score if self.objective == "accuracy" else score


TASKS = {
    "fashion": Task("Fashion-MNIST", "cnn", "accuracy", "sgd", 128, 8),
    "cifar": Task(
        "CIFAR-10", "resnet", "accuracy", "sgd", 128, 7, {"resize": 16, "augment": ["crop", "flip"]}
    ),
    "housing": Task(
        "Housing", "mlp", "rmse", "adamw", 256, 54, {"label": "median_house_value", "task": "regression"}
    ),
    "banking": Task("Banking77", "transformer", "accuracy", "adamw", 64, 12),
    "shakespeare": Task("Shakespeare", "characters", "loss", "adamw", 32, 3),
}


@dataclass(frozen=True)
class Entry:
    """One run of a peer."""

    name: str  # of the task
    path: str  # of its data
    seed: int
    scratch: str
    share: float = 1.0  # of a training, for each run of the search
    recipe: bool = False  # Tithe's: Muon on a linear schedule, for half the epochs

    @property
    def task(self):
        task = TASKS[self.name]
        return replace(task, optimizer="muon", epochs=-(-task.epochs // 2)) if self.recipe else task

    @classmethod
    def from_arguments(cls):
        return cls(**json.loads(sys.argv[1]))
