"""Any number of labels for each row, from a logit for each label."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tithe.tasks.base import Task
from tithe.tasks.metrics import RANKING, f1_scores, ranking_metrics


class MultiLabel(Task):
    """Binary cross-entropy. Accuracy and F1 count every row's every label, and the others average labels."""

    has_classes = False
    output_kind = "logits"
    metric_names = ("accuracy", "f1", "macro-f1", *RANKING)

    @property
    def classes(self) -> list[Any]:
        return list(range(self.info.classes))

    def loss(self, outputs: Tensor, labels: Tensor, reduction: str) -> Tensor:
        losses = functional.binary_cross_entropy_with_logits(outputs, labels, reduction=reduction)
        return losses.mean(dim=1) if losses.ndim else losses

    def metrics(self, predictions: Tensor, targets: Tensor) -> dict[str, float]:
        given, truth = predictions > 0, targets.bool()
        counts = [each.sum(dim=0).numpy() for each in (given & truth, given, truth)]
        each_f1 = torch.from_numpy(f1_scores(*counts))
        return {
            "accuracy": (given == truth).double().mean().item(),
            "f1": float(f1_scores(*(each.sum() for each in counts))),
            "macro-f1": each_f1.nanmean().item(),
        } | ranking_metrics(predictions, truth)

    def constant(self, labels: Tensor, objective: str) -> Tensor:
        shares = labels.mean(dim=0)
        if objective == "macro-f1":
            return shares.sign() - 0.5
        if objective == "f1":  # the commonest labels, as many as score best
            falling = shares.sort(descending=True).values
            scores = falling.cumsum(0) / (shares.sum() + torch.ones_like(shares).cumsum(0))
            return (shares >= falling[scores.argmax()]).float() - 0.5
        return shares.logit(1e-7)

    def decisions(self, predictions: Tensor) -> Tensor:
        return (predictions > 0).long()

    def probabilities(self, predictions: Tensor) -> Tensor:
        return predictions.sigmoid()

    def for_selectors(self, labels: Tensor) -> Tensor:
        return labels.bool()
