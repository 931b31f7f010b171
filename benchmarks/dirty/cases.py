"""Data sets whose training labels are wrong, skewed or clean, as NumPy archives."""

import functools
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.utils.data import TensorDataset

from benchmarks.common import read_mnist_layout
from benchmarks.race import words
from benchmarks.race.tasks import TASKS, Task
from benchmarks.small_images import small_splits

FOLDER_VARIABLE = "DIRTY_CASE"
WRONG, KEPT_OF_RARE = 0.4, 0.05
# T-shirts become shirts, pullovers coats, dresses T-shirts, sandals trainers and trainers boots.
LOOK_ALIKES = {0: 6, 2: 4, 3: 0, 5: 7, 7: 9}
NETWORKS = {
    "fashion": replace(TASKS["fashion"], epochs=12),
    "cifar": Task("CIFAR-10", "wide_cnn", "accuracy", "sgd", 128, 12),
    "bikes": Task("Bike hires", "mlp", "accuracy", "adamw", 256, 40),
    "banking": TASKS["banking"],
}


@dataclass(frozen=True)
class Case:
    network: str
    damage: str  # or a column of CIFAR-10N
    trusted: int = 0  # clean rows, for `data.validation`

    @property
    def title(self):
        return f"{NETWORKS[self.network].title}, {self.damage}" + (", trusted rows" if self.trusted else "")


CASES = [
    Case("cifar", "worst"),
    Case("cifar", "aggregate"),
    Case("fashion", "random"),
    Case("fashion", "look-alike", 2000),
    Case("bikes", "random"),
    Case("banking", "random"),
    Case("fashion", "skewed", 2000),
    Case("fashion", "clean", 2000),
    Case("cifar", "clean"),
    Case("bikes", "clean"),
    Case("banking", "clean"),
]


@functools.cache
def arrays(name, path):
    """Inputs and labels: for training, and then for the test."""
    if name == "fashion":
        parts = read_mnist_layout(path)
        halved = [
            each.inputs.reshape(-1, 14, each.inputs.shape[1] // 14, 14, each.inputs.shape[1] // 14, 1)
            for each in parts
        ]
        return [(x.mean((2, 4)).astype(np.uint8), each.labels) for x, each in zip(halved, parts, strict=True)]
    if name == "cifar":
        examples = small_splits("cifar10", path, 0).train.examples
        return [
            (examples.inputs[rows], examples.labels[rows]) for rows in (slice(50_000), slice(50_000, None))
        ]
    if name == "banking":
        os.environ[words.FOLDER_VARIABLE] = path
        return [tuple(each.numpy() for each in part.tensors) for part in words.load().values()]
    table = pd.read_csv(path).sample(frac=1, random_state=0)
    labels = pd.qcut(table["cnt"], 5, labels=False).to_numpy()
    table = table.drop(columns=["instant", "dteday", "casual", "registered", "cnt"])
    inputs = pd.get_dummies(table, columns=["season", "mnth", "hr", "weekday", "weathersit"]).to_numpy(
        np.float32
    )
    return [(inputs[rows], labels[rows]) for rows in (slice(4000, None), slice(4000))]


def write_case(case, paths, seed, folder):
    """Return the spec's `data`, and the true labels of its source's training rows."""
    name, rng = case.network, np.random.default_rng(seed)
    (inputs, true), test = arrays(name, paths[name])
    labels, classes, hit = true, true.max() + 1, rng.random(len(true)) < WRONG
    trusted, rows = np.split(rng.permutation(len(true)), [case.trusted])
    if case.damage == "random":
        labels = np.where(hit, (true + rng.integers(1, classes, len(true))) % classes, true)
    elif case.damage == "look-alike":
        labels = np.where(hit, np.array([LOOK_ALIKES.get(each, each) for each in range(classes)])[true], true)
    elif case.damage == "skewed":
        rare = np.isin(true[rows], rng.choice(classes, classes // 2, replace=False))
        rows = rows[~rare | (rng.random(len(rows)) < KEPT_OF_RARE)]
    elif case.damage != "clean":
        labels = pd.read_csv(paths["cifar10n"])[case.damage].to_numpy()
    files = {"source": (inputs[rows], labels[rows]), "test": test}
    files |= {"validation": (inputs[trusted], true[trusted])} if case.trusted else {}
    for role, (x, y) in files.items():
        np.savez(Path(folder, role), x=x, y=y)
    section = {role: str(Path(folder, f"{role}.npz")) for role in files}
    if name == "banking":  # an archive's rows of whole numbers would be read as a table
        os.environ[FOLDER_VARIABLE], section = folder, {"source": f"{__name__}:token_ids"}
    return section | NETWORKS[case.network].data | {"task": "classification"}, true[rows]


def token_ids():
    """The archives that `write_case` last wrote, as Datasets."""
    files = {"train": "source.npz", "test": "test.npz"}
    archives = {part: np.load(Path(os.environ[FOLDER_VARIABLE], name)) for part, name in files.items()}
    return {part: TensorDataset(*map(torch.from_numpy, each.values())) for part, each in archives.items()}
