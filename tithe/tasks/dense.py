"""A class for each pixel or token. Positions whose label is IGNORED count for nothing."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tithe.data.dataset import IGNORED
from tithe.data.items import next_tokens
from tithe.tasks.base import Task
from tithe.tasks.metrics import class_counts, f1_scores


class PerPixel(Task):
    """Cross-entropy of logits whose second axis is the classes. Metrics count all the split's positions."""

    has_classes = False
    is_dense = True
    output_kind = "logits"
    metric_names = ("accuracy", "f1", "macro-f1", "iou")

    @property
    def classes(self) -> list[Any]:
        return list(range(self.info.classes))

    def output_shape(self, labels: Tensor) -> tuple[int, ...]:
        shape = list(labels.shape)
        shape.insert(self.class_axis % (labels.ndim + 1), self.info.classes)
        return tuple(shape)

    def accepts(self, shape: tuple[int, ...], labels: Tensor) -> bool:
        if len(shape) != labels.ndim + 1:
            return False
        width = (positions := list(shape)).pop(self.class_axis)
        # A model may know classes that the data lacks, as a language model does.
        return positions == list(labels.shape) and max(width, 2) >= self.info.classes

    def loss(self, outputs: Tensor, labels: Tensor, reduction: str) -> Tensor:
        labels = self.targets(labels)
        logits, classes = (
            (outputs, labels) if self.class_axis == 1 else (outputs.flatten(0, -2), labels.flatten())
        )
        losses = (
            functional.cross_entropy(logits, classes, reduction="none").reshape(len(labels), -1).sum(dim=1)
        )
        counts = (labels != IGNORED).flatten(1).sum(dim=1)
        return (
            losses / counts.clamp(min=1) if reduction == "none" else losses.sum() / counts.sum().clamp(min=1)
        )

    def compared(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        labels = self.targets(labels)
        counted = (
            labels != IGNORED
        )  # a split's logits would not fit in memory, so only their classes are kept
        return outputs.argmax(self.class_axis)[counted].int().cpu(), labels[counted].int().cpu()

    def metrics(self, predictions: Tensor, targets: Tensor) -> dict[str, float]:
        classes = max(self.info.classes, int(predictions.max()) + 1)
        f1 = f1_scores(*(counts := class_counts(predictions, targets, classes)))
        found = {
            "accuracy": int(counts[0].sum()) / len(targets),
            "macro-f1": float(np.nanmean(f1)),
            "iou": float(np.nanmean(f1 / (2 - f1))),
        }
        return found | ({"f1": float(f1[1])} if self.info.classes == 2 else {})

    @property
    def objectives(self) -> set[str]:
        return super().objectives - (set() if self.info.classes == 2 else {"f1"})

    def constant(self, labels: Tensor, objective: str) -> Tensor:
        labels = self.targets(labels)
        counts = torch.bincount(labels[labels != IGNORED], minlength=self.info.classes)
        return (
            counts.new_tensor([0, 1]).float()
            if objective == "f1"
            else (counts / counts.sum()).clamp(min=1e-12).log()
        )

    def repeated(self, constant: Tensor, labels: Tensor) -> Tensor:
        return constant.expand(*labels.shape, -1).movedim(-1, self.class_axis)

    def decisions(self, predictions: Tensor) -> Tensor:
        return predictions.argmax(self.class_axis)

    def probabilities(self, predictions: Tensor) -> Tensor:
        return predictions.softmax(self.class_axis)


class PerToken(PerPixel):
    """The same, with the classes on the last axis. Labels that repeat the input stand for each next token."""

    class_axis = -1

    def targets(self, labels: Tensor) -> Tensor:
        return next_tokens(labels) if self.info.next_token else labels

    def for_selectors(self, labels: Tensor) -> Tensor:
        return self.targets(labels)
