"""The metrics that several tasks share.

Importing scikit-learn takes a worker about a second, so only the ranking metrics do. The others follow from
counts that the tasks have anyway, and the tests hold them to scikit-learn's values.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

RANKING = ("roc-auc", "average-precision")

Counts = NDArray[Any]


def class_counts(decisions: Tensor, targets: Tensor, classes: int) -> tuple[Counts, Counts, Counts]:
    """Return, for each class, how often it was rightly predicted, how often predicted, and how often true."""
    right, predicted, true = (
        torch.bincount(each, minlength=classes).numpy()
        for each in (targets[decisions == targets], decisions, targets)
    )
    return right, predicted, true


def f1_scores(right: Counts, predicted: Counts, true: Counts) -> NDArray[np.float64]:
    """Return the F1 of each set of counts. It is NaN where nothing is predicted or true."""
    with np.errstate(invalid="ignore"):
        return np.asarray(2 * right / (predicted + true))


def ranking_metrics(scores: Tensor, truth: Tensor) -> dict[str, float]:
    """Return ROC-AUC and average precision, averaged over the columns that have both outcomes.

    There are none without such a column, or without scikit-learn.
    """
    try:
        from sklearn.metrics import average_precision_score, roc_auc_score
    except ImportError:
        return {}
    pairs = [(t, s) for t, s in zip(truth.numpy().T, scores.numpy().T, strict=True) if t.any() != t.all()]
    if not pairs or not scores.isfinite().all():
        return {}
    return {
        name: float(np.mean([metric(*pair) for pair in pairs]))
        for name, metric in zip(RANKING, (roc_auc_score, average_precision_score), strict=True)
    }
