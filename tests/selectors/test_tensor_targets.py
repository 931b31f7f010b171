"""GLISTER on dicts and tensor targets."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import Dataset, Subset, TensorDataset

import tithe
from tests.workers import structured
from tithe.data.dataset import DataInfo
from tithe.selectors.base import LastLayer
from tithe.selectors.lookahead import Lookahead

LOSSES = {
    "multi-label": (
        lambda: torch.rand(6, 3) > 0.5,
        lambda z, y: functional.binary_cross_entropy_with_logits(z, y.float()) * 3,
    ),
    "multi-output": (lambda: torch.randn(6, 3), lambda z, y: functional.mse_loss(z, y) * 3 / 4),
    "per-token": (lambda: torch.randint(3, (6, 4)), lambda z, y: functional.cross_entropy(z.mT, y)),
}


@pytest.mark.parametrize("task", LOSSES)
def test_a_gain_is_the_product_of_autograds_gradients(task):
    torch.manual_seed(0)
    (make, loss), layer = LOSSES[task], nn.Linear(5, 3)
    labels, features = make(), torch.randn(6, 4, 5) if task == "per-token" else torch.randn(6, 5)

    def gradient(rows):
        found = torch.autograd.grad(loss(layer(features[rows]), labels[rows]), list(layer.parameters()))
        return torch.cat([each.flatten() for each in found])

    scores = LastLayer(features.numpy(), layer(features).detach().numpy(), labels.numpy())
    gains = Lookahead(scores, scores.take(np.arange(3)), 0.1).gains(np.arange(6))
    np.testing.assert_allclose(gains, [gradient([row]) @ gradient([0, 1, 2]) for row in range(6)], atol=1e-5)


def spoilt(dataset, spoil):
    """Every third row has a wrong target."""
    rows = [dataset[row] for row in range(len(dataset))]
    return [spoil(row) if place % 3 == 0 else row for place, row in enumerate(rows)]


def pixel_classes():
    images, masks = structured.masks().tensors
    return TensorDataset(images, masks[:, 0].long())


def tagger():
    return structured.Tagger({}, DataInfo((), 3, tokens=structured.WORDS))


CASES = {
    "multi-label": (structured.tags, lambda: nn.Linear(4, 3), lambda row: (row[0], 1 - row[1])),
    "multi-output": (structured.amounts, lambda: nn.Linear(4, 2), lambda row: (row[0], -row[1])),
    "per-pixel": (pixel_classes, lambda: nn.Conv2d(1, 2, 3, padding=1), lambda row: (row[0], 1 - row[1])),
    "upsampled": (
        pixel_classes,
        lambda: nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(1, 2, 1), nn.Upsample((6, 6))),
        lambda row: (row[0], 1 - row[1]),
    ),
    "per-token": (structured.tagged, tagger, lambda row: row | {"labels": (row["ids"] + 1) % 3}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_sampler_avoids_rows_with_wrong_targets(case):
    torch.manual_seed(0)
    make, build, spoil = CASES[case]
    sampler = tithe.SubsetSampler(
        build(), spoilt(make(), spoil), make(), fraction=0.3, pool="all", check=False
    )
    _, chosen = list(sampler), np.array(list(sampler))
    assert (chosen % 3 == 0).mean() < 0.15


def test_gradmatch_weights_rows_of_tokens():
    rows = structured.tagged()
    sampler = tithe.SubsetSampler(tagger(), rows, rows, "gradmatch", fraction=0.2, batch_size=8)
    assert (len(list(sampler)), len(list(sampler)), len(sampler.selection.weights)) == (48, 48, 48)


class Counted(Dataset):
    reads = 0

    def __init__(self, target):
        self.target = target

    def __len__(self):
        return 2000

    def __getitem__(self, row):
        self.reads += 1
        return torch.ones(2), self.target(row)


def test_labels_are_read_once_at_most_and_not_at_all_if_they_are_listed_or_tensors():
    plain, listed, tensors = (
        Counted(lambda row: row % 2),
        Counted(lambda row: row % 2),
        Counted(lambda _: torch.ones(2)),
    )
    listed.targets = [0, 1] * 1000
    for dataset in (plain, plain, Subset(listed, range(1, 2000)), tensors):
        tithe.SubsetSampler(nn.Linear(2, 2), dataset, dataset)
    assert (plain.reads // 500, listed.reads // 500, tensors.reads // 500) == (4, 0, 0)
