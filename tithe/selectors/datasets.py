"""What selectors need to know of a model and torch Datasets of the user's."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset, Subset, TensorDataset

from tithe.data.dataset import IGNORED, Indices, Labels
from tithe.data.items import (
    Batch,
    Inputs,
    as_tensor,
    collate,
    has_parts,
    next_tokens,
    padded,
    repeats_an_input,
    split_item,
)
from tithe.errors import TitheError
from tithe.selectors.base import Floats, LastLayer, Learner
from tithe.selectors.probe import UnreadableError, read_last_layer

Collate = Callable[[list[Any]], Any]

SAMPLE_ROWS = 32  # that show what the targets are

_WALKED: WeakKeyDictionary[Any, Labels] = WeakKeyDictionary()  # a worker's trials often share their Datasets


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
    collate_fn: Collate | None = None,
    reads_labels: bool = True,
    **fields: Any,
) -> Learner:
    """A learner that runs the model on Datasets whose items are dicts, or tuples that end in the target.

    Reading their labels may take a pass over every row, which a learner that only scores can do without.
    """
    learner, datasets = unlabelled_learner(0, **fields), {"train": train, "guide": guide}
    size, reader = max(learner.batch_size, 2), _Reader.of(train, collate_fn)

    def batches(name: str, positions: Indices) -> Iterator[tuple[Inputs, Tensor]]:
        device = next(model.parameters()).device
        for first in range(0, len(positions), size):
            inputs, labels = reader.batch(datasets[name], positions[first:][:size])
            yield inputs.to(device), labels

    def score(name: Literal["train", "guide"], positions: Indices) -> LastLayer:
        lone = len(positions) % size == 1  # some models cannot take one row
        filled = np.resize(positions, len(positions) + lone)
        return read_last_layer(model, batches(name, filled), np.arange(len(positions)), last_layer)

    def inputs(positions: Indices) -> Floats:
        found = [each for each, _ in batches("train", positions)]
        if isinstance(found[0], Batch):
            raise UnreadableError("this selector needs one tensor for each row's inputs")
        return torch.cat([each.flatten(1) for each in found]).float().cpu().numpy()  # type: ignore[union-attr]

    labels = {f"{name}_labels": reader.row_labels(each) for name, each in datasets.items() if reads_labels}
    return replace(learner, **labels, score=score, inputs=inputs)  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Reader:
    """Makes batches of a Dataset, with the targets as selectors take them."""

    collate_fn: Collate | None
    convert: Callable[[Tensor], Tensor] = lambda targets: targets
    has_row_labels: bool = False

    @staticmethod
    def of(train: Any, collate_fn: Collate | None) -> "_Reader":
        rows = np.unique(np.linspace(0, len(train) - 1, SAMPLE_ROWS).astype(np.int64))
        inputs, targets = _Reader(collate_fn).batch(train, rows)
        kind = torch.float32 if targets.is_floating_point() else torch.int64
        if targets.numel() == len(rows):
            return _Reader(collate_fn, lambda each: each.reshape(-1).to(kind), True)
        if len(targets) != len(rows):
            raise UnreadableError("a batch's targets must have a row for each item")
        if isinstance(inputs, Batch) and repeats_an_input(inputs.values, targets):
            return _Reader(collate_fn, next_tokens)
        if kind == torch.float32 and bool(((targets == 0) | (targets == 1)).all()):
            kind = torch.bool
        return _Reader(collate_fn, lambda each: each.to(kind))

    def batch(self, dataset: Any, rows: Indices) -> tuple[Inputs, Tensor]:
        items = [dataset[row] for row in rows.tolist()]
        joined = self.collate_fn(items) if self.collate_fn else None
        try:
            if self.collate_fn:
                inputs, targets = split_item(joined, "a batch")
            else:
                parts, labels = zip(*(split_item(each, "an item") for each in items), strict=True)
                tensors = [each for each in map(as_tensor, labels) if each is not None]
                tensors = [each if each.is_floating_point() else each.long() for each in tensors]
                inputs, targets = collate(parts), padded(tensors, IGNORED) if tensors else None
        except TitheError as error:
            raise UnreadableError(str(error)) from None
        inputs = tuple(inputs) if isinstance(inputs, list) and self.collate_fn else inputs
        if not isinstance(targets, Tensor) or not (isinstance(inputs, Tensor) or has_parts(inputs)):
            raise UnreadableError("the inputs must be tensors, and the targets class numbers or floats")
        return inputs if isinstance(inputs, Tensor) else Batch(inputs), self.convert(targets)

    def row_labels(self, dataset: Any) -> Labels:
        """Each row's one label. Rows whose targets are tensors all count as one class, and are not read."""
        if not self.has_row_labels:
            return np.zeros(len(dataset), np.int64)
        # A collate function may turn names into numbers, or numbers into others.
        first, listed = np.arange(min(SAMPLE_ROWS, len(dataset))), _listed(dataset)
        expected = self.batch(dataset, first)[1].cpu().numpy()
        with suppress(TypeError):  # a list can be no key
            listed = _WALKED.get(dataset) if listed is None else listed
        if listed is not None and len(listed) == len(dataset) and np.allclose(listed[first], expected):
            return listed.astype(expected.dtype)
        parts = np.array_split(np.arange(len(dataset)), math.ceil(len(dataset) / SAMPLE_ROWS))
        labels: Labels = np.concatenate([self.batch(dataset, rows)[1].cpu().numpy() for rows in parts])
        with suppress(TypeError):
            _WALKED[dataset] = labels
        return labels


def _listed(dataset: Any) -> Labels | None:
    """The labels, if the Dataset lists them as torchvision's do, which spares reading every row."""
    if isinstance(dataset, Subset):
        whole = _listed(dataset.dataset)
        return None if whole is None else whole[np.asarray(dataset.indices)]
    listed = dataset.tensors[-1] if isinstance(dataset, TensorDataset) else getattr(dataset, "targets", None)
    labels = None if getattr(dataset, "target_transform", None) else as_tensor(listed)
    return labels.cpu().numpy().ravel() if labels is not None and labels.numel() == len(dataset) else None


def _unavailable(*_: Any) -> NoReturn:
    raise UnreadableError("this selector needs the built-in loop")
