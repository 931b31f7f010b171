"""What selectors need to know of a model and torch Datasets of the user's."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal, NoReturn

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset, default_collate

from tithe.data.dataset import Indices, Labels
from tithe.selectors.base import Floats, LastLayer, Learner
from tithe.selectors.probe import UnreadableError, read_last_layer


def unlabelled_learner(rows: int, **fields: Any) -> Learner:
    """A learner for the selectors that need only the number of rows."""
    labels = np.zeros(rows, np.int64)
    unavailable: dict[str, Any] = dict.fromkeys(["score", "inputs", "proxy_logits"], _unavailable)
    return Learner(train_labels=labels, guide_labels=labels[:0], total_epochs=0, **unavailable, **fields)


def dataset_learner(
    model: nn.Module,
    train: Dataset[Any],
    guide: Dataset[Any],
    last_layer: str | None = None,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    **fields: Any,
) -> Learner:
    """A learner that runs the model on Datasets of (input, label) pairs."""
    learner, datasets = unlabelled_learner(0, **fields), {"train": train, "guide": guide}
    size, collate = max(learner.batch_size, 2), collate_fn or default_collate

    def batches(name: str, positions: Indices) -> Iterator[tuple[Tensor, Tensor]]:
        device = next(model.parameters()).device
        for first in range(0, len(positions), size):
            inputs, labels = collate([datasets[name][row] for row in positions[first:][:size].tolist()])
            kind = torch.float32 if labels.is_floating_point() else torch.int64
            yield inputs.to(device), labels.reshape(-1).to(kind)

    def score(name: Literal["train", "guide"], positions: Indices) -> LastLayer:
        lone = len(positions) % size == 1  # some models cannot take one row
        padded = np.resize(positions, len(positions) + lone)
        return read_last_layer(model, batches(name, padded), np.arange(len(positions)), last_layer)

    def inputs(positions: Indices) -> Floats:
        return torch.cat([each.flatten(1) for each, _ in batches("train", positions)]).float().cpu().numpy()

    return replace(
        learner, train_labels=_labels(train), guide_labels=_labels(guide), score=score, inputs=inputs
    )


def _labels(dataset: Any) -> Labels:
    """A torchvision Dataset lists them, which spares decoding every image."""
    first = dataset[0]
    if not (isinstance(first, tuple | list) and len(first) == 2 and math.prod(np.shape(first[1])) == 1):
        raise UnreadableError("each row must be an input and a label: one class number, or one float")
    listed = hasattr(dataset, "targets") and not getattr(dataset, "target_transform", None)
    labels = np.asarray(dataset.targets if listed else [dataset[row][1] for row in range(len(dataset))])
    if labels.size != len(dataset) or labels.dtype.kind not in "biuf":
        raise UnreadableError("each label must be one class number, or one float for a regression")
    return labels.ravel().astype(np.float32 if labels.dtype.kind == "f" else np.int64)


def _unavailable(*_: Any) -> NoReturn:
    raise UnreadableError("this selector needs the built-in loop")
