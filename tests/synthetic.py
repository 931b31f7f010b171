"""Small learnable data, with nothing but NumPy and torch."""

import numpy as np
import torch

from tithe.data.dataset import Images, make_splits
from tithe.data.device import DeviceData


def patterns(rows, classes=4, side=8, channels=3, seed=0):
    """Each class is a fixed picture under heavy noise."""
    pictures = np.random.default_rng(0).uniform(70, 185, (classes, side, side, channels))
    rng = np.random.default_rng(seed + 1)
    labels = rng.permutation(np.arange(rows) % classes)
    pixels = pictures[labels] + rng.normal(0, 60, (rows, side, side, channels))
    return Images(pixels.clip(0, 255).astype(np.uint8), labels)


def pattern_data(device="cpu", rows=500, **shape):
    splits = make_splits(patterns(rows, **shape), patterns(100, seed=1, **shape), 0.2, seed=0)
    return DeviceData(splits, torch.device(device))


def same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(one, other) for one, other in pairs)
