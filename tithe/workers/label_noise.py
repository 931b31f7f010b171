"""Estimating how many labels are wrong, and which classes they are given in place of their own."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tithe.data.dataset import DataInfo
from tithe.seeding import stream
from tithe.workers.device_model import DeviceModel
from tithe.workers.row_predictions import RowPredictions
from tithe.workers.scoring import Scores

MAX_CLASSES = 2048  # the transition matrix has their square
ANCHOR_SHARE = 0.1  # of each class's predictions: the most confident, which are taken to be right
LOOK_ALIKE_RATIO = 0.35  # of a class's right labels, from which another label is more than the model's error
LOOK_ALIKE_LIMIT = 0.45  # so that a class's own label stays its likeliest
MARGIN = 0.1  # added to the share of wrong labels in training, where too much does less harm than too little
LEAST_WRONG, MOST_WRONG = 0.01, 0.9
ODDS_RAISE, MOST_RAISES = 1.2, 40
COMPARED_ROWS = 1000
WORTH_CORRECTING = 0.1


def has_row_classes(info: DataInfo) -> bool:
    """Return whether each row has one class, among few enough to tell which labels are wrong."""
    return info.task == "classification" and info.classes <= MAX_CLASSES


def wrong_share(model: DeviceModel, validation: Scores) -> float:
    """Estimate the share of wrong training labels. It is 0 unless they are clearly many.

    The validation labels show it if the model disputes them where it is surest. If they are the user's own
    choice, they may be clean, and then the model does better on them than on the rows that it trained on.
    """
    data, found = model.data, validation.disputed
    if not data.guide_is_spare:
        rows = stream("compared").choice(
            data.train.sampled, min(COMPARED_ROWS, data.train.sampled), replace=False
        )
        training, error = (
            model.evaluate(data.train, rows),
            math.sqrt(1 / len(rows) + 1 / len(data.validation)),
        )
        # Skewed classes would move one accuracy and not the other.
        pairs = [
            (training.metrics[name], validation.metrics[name]) for name in ("accuracy", "balanced-accuracy")
        ]
        if all(held_out - own > 1.5 * error for own, held_out in pairs):
            found = max(found, min(1 - own / held_out for own, held_out in pairs))
    return round(found, 3) if found >= WORTH_CORRECTING else 0


class LabelNoise:
    """A transition matrix: the probability of each label, in columns, given each true class.

    It is estimated from a training's own predictions early on, before wrong labels are learnt.
    """

    def __init__(self, predictions: RowPredictions, wrong: float = 0) -> None:
        self.predictions, self._given, self._margin = predictions, wrong, MARGIN if wrong else 0
        self.transitions = _even(wrong + self._margin, predictions.classes).to(predictions.labels.device)
        self.is_estimated = False

    def estimate(self) -> None:
        """Count the labels of the rows that the model is surest of."""
        predictions, classes = self.predictions, self.predictions.classes
        guesses, confidence = (each.cpu() for each in predictions.guesses())
        seen = confidence.nonzero()[:, 0]
        order = seen[(2 * guesses[seen] - confidence[seen].double()).argsort(stable=True)]
        sizes = guesses[order].bincount(minlength=classes)
        ranks = torch.arange(len(order)) - (sizes.cumsum(0) - sizes)[guesses[order]]
        anchors = order[ranks < ANCHOR_SHARE * sizes[guesses[order]]]
        counts = confusion(guesses[anchors], predictions.labels.cpu()[anchors], classes).float()
        self.transitions.copy_(_smoothed(counts, self._margin))
        self.is_estimated = True

    def doubts(self, predictions: RowPredictions) -> Tensor:
        """Return the probability that each row's label is wrong, given its mean predictions; 0 with none."""
        labels, transitions = predictions.labels, self.transitions
        logs, other = (predictions.sums[:, 1:] / predictions.sums[:, :1]).unbind(1)
        own = logs.exp()  # a geometric mean, which stays low for a label that was learnt only late
        usual = (transitions.sum(dim=0) - transitions.diag()) / (len(transitions) - 1)
        wrong = other * transitions[predictions.latest[:, 2].long(), labels]
        wrong += (1 - own - other).clamp(min=0) * usual[labels]
        doubts = (wrong / (wrong + own * transitions.diag()[labels]).clamp(min=1e-30)).nan_to_num()
        return _raised_to(self.share, doubts, int(predictions.sums[:, 0].count_nonzero()))

    @property
    def share(self) -> float:
        """The share of wrong labels: the matrix's, averaged with the given one if there is one."""
        counted = 1 - self.transitions.diag()[self.predictions.labels].mean().item() - self._margin
        return (counted + self._given) / 2 if self._given else counted

    def state_dict(self) -> dict[str, Any]:
        """Return the matrix and the predictions."""
        return self.predictions.state_dict() | {
            "transitions": self.transitions,
            "estimated": self.is_estimated,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore them."""
        self.predictions.load_state_dict(state)
        self.transitions.copy_(state["transitions"])
        self.is_estimated = state["estimated"]


def confusion(rows: Tensor, columns: Tensor, classes: int) -> Tensor:
    """Count each pair of classes."""
    return (rows * classes + columns).bincount(minlength=classes**2).view(classes, classes)


def _raised_to(share: float, chances: Tensor, rows: int) -> Tensor:
    """Raise all odds alike until the mean over so many rows is the share.

    A model that has learnt wrong labels by heart still ranks them well, but doubts them all too little.
    """
    for _ in range(MOST_RAISES):
        if chances.sum() >= (share - LEAST_WRONG) * rows:
            break
        chances = ODDS_RAISE * chances / (ODDS_RAISE * chances + (1 - chances))
    return chances


def _even(wrong: float, classes: int) -> Tensor:
    """The matrix of labels that are wrong at random."""
    wrong = float(np.clip(wrong, LEAST_WRONG, MOST_WRONG * (1 - 1 / classes)))
    return torch.full((classes, classes), wrong / (classes - 1)).fill_diagonal_(1 - wrong)


def _smoothed(counts: Tensor, margin: float) -> Tensor:
    """Only the clearest pairs are kept apart. The rest are as likely to be the model's own confusions."""
    classes = len(counts)
    others = ~torch.eye(classes, dtype=torch.bool)
    floor = counts[others].median() if classes > 2 else torch.zeros(())
    excess = counts - floor
    alike = others & (excess > LOOK_ALIKE_RATIO * excess.diag()[:, None]) & (excess > 3 * (floor + 1).sqrt())
    even = _even(float(counts[others & ~alike].sum() / counts.sum().clamp(min=1)) + margin, classes)
    moved = excess * alike / counts.sum(dim=1, keepdim=True).clamp(min=1)
    moved *= (LOOK_ALIKE_LIMIT * even[0, 0] / moved.sum(dim=1, keepdim=True)).clamp(max=1)
    return even + moved - moved.sum(dim=1).diag()
