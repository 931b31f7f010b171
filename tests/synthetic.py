"""Small learnable data, with nothing but NumPy and torch."""

import io

import numpy as np
import torch

from tithe.data.dataset import DataInfo, Examples, Split, Splits
from tithe.data.device import DeviceData
from tithe.data.splitting import ProportionalDraw, Role, assign
from tithe.data.statistics import fitted
from tithe.seeding import stream
from tithe.selectors.base import LastLayer, Learner, LocalSolver


def patterns(rows, classes=4, side=8, channels=3, seed=0):
    """Each class is a fixed picture under heavy noise."""
    pictures = np.random.default_rng(0).uniform(70, 185, (classes, side, side, channels))
    rng = np.random.default_rng(seed + 1)
    labels = rng.permutation(np.arange(rows) % classes)
    pixels = pictures[labels] + rng.normal(0, 60, (rows, side, side, channels))
    return Examples(pixels.clip(0, 255).astype(np.uint8), labels)


def make_splits(fitting, test, held_out_share, seed):
    """Splits of images in memory, drawn as a built-in set's are."""
    _, height, width, channels = fitting.inputs.shape
    labels, rng = np.concatenate([fitting.labels, test.labels]), stream(seed, "splits")
    given = np.repeat([Role.TRAIN, Role.TEST], [len(fitting.labels), len(test.labels)])
    roles = assign(given, held_out_share, ProportionalDraw(labels, rng))
    parts = [
        Split(fitting, np.flatnonzero(roles == role)) for role in (Role.TRAIN, Role.GUIDE, Role.VALIDATION)
    ]
    classes = int(labels.max()) + 1
    info = DataInfo((channels, height, width), classes, class_names=tuple(range(classes)))
    return Splits(*parts, Split(test, np.arange(len(test.labels))), fitted(info, parts[0], rng))


def pattern_data(device="cpu", rows=500, **shape):
    splits = make_splits(patterns(rows, **shape), patterns(100, seed=1, **shape), 0.2, seed=0)
    return DeviceData(splits, torch.device(device))


def same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(one, other) for one, other in pairs)


def made_up_learner(rows, guide_rows=50, classes=4, width=8, batch_size=16, weights=0, spread=1):
    """A trial whose model is a random linear layer. Rows repeat after 4,096, so a million cost little."""
    rng = np.random.default_rng(0)
    labels = {"train": rng.integers(classes, size=rows), "guide": rng.integers(classes, size=guide_rows)}
    table = (spread * rng.normal(size=(4096, width))).astype(np.float32)
    layer = np.random.default_rng(weights + 1).normal(size=(width, classes)).astype(np.float32) / width**0.5

    def score(split, positions):
        features = table[(positions if split == "train" else -positions) % len(table)]
        return LastLayer(features, features @ layer, labels[split][positions])

    return Learner(
        train_labels=labels["train"],
        guide_labels=labels["guide"],
        batch_size=batch_size,
        total_epochs=10,
        seed=0,
        score=score,
        inputs=lambda positions: score("train", positions).features,
        proxy_logits=lambda epochs: score("train", np.arange(rows)).logits,
        solver=LocalSolver(),
    )


def through_a_file(state, weights_only=True):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), map_location="cpu", weights_only=weights_only)
