"""One class for each row, from a logit for each class."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from tithe.tasks import threshold
from tithe.tasks.base import Task
from tithe.tasks.metrics import RANKING, class_counts, f1_scores, ranking_metrics

LARGEST_MARGIN = 30  # keeps a probability off 0 and 1, which are the thresholds for all rows and none


class Classification(Task):
    """Cross-entropy, with accuracies, F1 and ranking metrics. Two classes may have a threshold."""

    has_classes = True
    output_kind = "logits"
    metric_names = ("accuracy", "balanced-accuracy", "f1", "macro-f1", *RANKING)

    @property
    def objectives(self) -> set[str]:
        return super().objectives - (set() if self.info.classes == 2 else {"f1"})

    @property
    def takes_threshold(self) -> bool:
        return self.info.classes == 2 and self.objective in threshold.OBJECTIVES

    @property
    def classes(self) -> list[Any]:
        return list(self.info.class_names or range(self.info.classes))

    def loss(self, outputs: Tensor, labels: Tensor, reduction: str) -> Tensor:
        return functional.cross_entropy(outputs, labels, reduction=reduction)

    def metrics(self, predictions: Tensor, targets: Tensor) -> dict[str, float]:
        right, predicted, true = class_counts(self.decisions(predictions), targets, self.info.classes)
        f1, positive = f1_scores(right, predicted, true), self.info.positive
        found = {
            "accuracy": int(right.sum()) / len(targets),
            "balanced-accuracy": torch.from_numpy(right[true > 0] / true[true > 0]).mean().item(),
            "macro-f1": float(np.nanmean(f1)),
        }
        if self.info.classes == 2:
            ranking = ranking_metrics(self._margins(predictions)[:, None], targets[:, None] == positive)
            return found | {"f1": float(f1[positive])} | ranking
        if self.objective in RANKING:  # only then, since each class costs milliseconds
            truth = functional.one_hot(targets, self.info.classes).bool()
            return found | ranking_metrics(predictions.double().log_softmax(dim=1), truth)
        return found

    def tuned(self, predictions: Tensor, targets: Tensor) -> Self:
        if not self.takes_threshold:
            return self
        chances, truth = self._chances(predictions).numpy(), (targets == self.info.positive).numpy()
        return replace(self, threshold=threshold.best_threshold(chances, truth, self.objective))

    def constant(self, labels: Tensor, objective: str) -> Tensor:
        return (torch.bincount(labels, minlength=self.info.classes) / len(labels)).clamp(min=1e-12).log()

    def answers(self, predictions: Tensor) -> NDArray[Any]:
        return np.asarray(np.array(self.classes)[self.decisions(predictions).numpy()])

    def probabilities(self, predictions: Tensor) -> Tensor:
        return predictions.softmax(dim=1)

    def decisions(self, predictions: Tensor) -> Tensor:
        if self.threshold is None:
            return predictions.argmax(dim=1)
        positive = self.info.positive
        return torch.where(self._chances(predictions) > self.threshold, positive, 1 - positive)

    def _margins(self, predictions: Tensor) -> Tensor:
        """The positive class's log odds, which keep their order where probabilities would round to 1."""
        return predictions[:, self.info.positive].double() - predictions[:, 1 - self.info.positive]

    def _chances(self, predictions: Tensor) -> Tensor:
        return self._margins(predictions).clamp(-LARGEST_MARGIN, LARGEST_MARGIN).sigmoid()
