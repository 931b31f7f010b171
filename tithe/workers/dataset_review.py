"""Listing the suspect labels of a Dataset that the user's own loop trains on."""

import logging
from collections.abc import Sized
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset, Subset

from tithe.data.dataset import Indices
from tithe.data.device import SplitDataset
from tithe.data.transform_seeds import seeded
from tithe.selectors.base import LocalSolver
from tithe.selectors.datasets import Collate, dataset_learner
from tithe.workers.label_noise import MAX_CLASSES, LabelNoise
from tithe.workers.row_predictions import RowPredictions
from tithe.workers.suspects import Files, Rows, review

logger = logging.getLogger(__name__)


def review_dataset(
    model: nn.Module, rows: Dataset[Any], last_layer: str | None, batch_size: int, collate_fn: Collate | None
) -> Files:
    """Predict every row once, and return the review. There is none unless each row has one class."""
    size, fields = len(cast(Sized, rows)), {"batch_size": batch_size, "seed": 0, "solver": LocalSolver()}
    try:
        with seeded(0):
            score = dataset_learner(model, rows, rows, last_layer, collate_fn, False, **fields).score
            first = score("train", np.arange(min(size, 2)))
            if first.labels.ndim > 1 or first.labels.dtype.kind != "i" or first.logits.shape[1] > MAX_CLASSES:
                return {}
            predictions = RowPredictions(np.zeros(size), first.logits.shape[1], torch.device("cpu"))

            def logits_of(positions: Indices) -> torch.Tensor:
                scored = score("train", positions)
                predictions.labels[positions] = torch.from_numpy(scored.labels)
                return torch.from_numpy(scored.logits)

            predictions.complete(logits_of)
    except Exception as error:  # the loop may call its model in a way of its own
        logger.info("no suspect labels are listed: %r", error)
        return {}
    source: Any = rows
    numbers = np.arange(size)
    while isinstance(source, Subset):
        source, numbers = source.dataset, np.asarray(source.indices)[numbers]

    def origins(positions: Indices) -> tuple[Indices, list[str]]:
        if isinstance(source, SplitDataset):
            return source.split.origins(numbers[positions])
        return numbers[positions], [_file_of(source, row) for row in numbers[positions]]

    names = getattr(source, "classes", ())
    names = (
        names if isinstance(names, list) and len(names) == predictions.classes else range(predictions.classes)
    )
    return review(LabelNoise(predictions), [Rows(predictions, origins)], predictions, names)


def _file_of(source: Any, row: int) -> str:
    """As torchvision's ImageFolder lists it. Other Datasets keep pixels, or bare paths, under that name."""
    images = getattr(source, "imgs", None)
    entry = images[row] if isinstance(images, list) and len(images) == len(source) else None
    path = entry[0] if isinstance(entry, tuple) else entry
    return str(path) if isinstance(path, str | Path) else ""
