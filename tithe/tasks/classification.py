"""One class for each row, from a logit for each class."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from tithe.tasks.base import Task


class Classification(Task):
    """Cross-entropy, with accuracy and balanced accuracy."""

    has_classes = True
    output_kind = "logits"

    @property
    def classes(self) -> list[Any]:
        return list(self.info.class_names or range(self.info.classes))

    def loss(self, outputs: Tensor, labels: Tensor, reduction: str) -> Tensor:
        return functional.cross_entropy(outputs, labels, reduction=reduction)

    def metrics(self, predictions: Tensor, targets: Tensor) -> dict[str, float]:
        right, sizes = predictions.argmax(dim=1) == targets, torch.bincount(targets)
        recalls = torch.bincount(targets, right.double())[sizes > 0] / sizes[sizes > 0]
        return {"accuracy": int(right.sum()) / len(targets), "balanced-accuracy": recalls.mean().item()}

    def constant(self, labels: Tensor, objective: str) -> Tensor:
        return (torch.bincount(labels, minlength=self.info.classes) / len(labels)).clamp(min=1e-12).log()

    def answers(self, predictions: Tensor) -> NDArray[Any]:
        return np.asarray(np.array(self.classes)[predictions.numpy().argmax(axis=1)])

    def probabilities(self, predictions: Tensor) -> Tensor:
        return predictions.softmax(dim=1)
