"""Choosing the probability above which a row is given the positive class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.tasks.metrics import RANKING, f1_scores

EVEN = 0.5
ACCURACIES = ("accuracy", "balanced-accuracy")
OBJECTIVES = (*ACCURACIES, "f1", "macro-f1", *RANKING)
STANDARD_ERRORS = 2.5  # more than usual, since the best of many thresholds is tested


def best_threshold(chances: NDArray[Any], truth: NDArray[np.bool_], objective: str) -> float:
    """Return the threshold that scores best on these rows. Ranking objectives have none, so take F1's.

    Models are trained for the accuracies at one half, so those leave it only for a gain beyond luck.
    """
    if truth.all() or not truth.any():
        return EVEN
    levels = np.unique(chances)
    thresholds = np.concatenate([[0, EVEN, 1], (levels[1:] + levels[:-1]) / 2])
    thresholds = thresholds[np.argsort(np.abs(thresholds - EVEN), kind="stable")]  # ties go to the first
    positives, negatives = int(truth.sum()), int((~truth).sum())
    missed, rejected = (
        np.searchsorted(np.sort(chances[rows]), thresholds, "right") for rows in (truth, ~truth)
    )
    found = positives - missed
    if objective in ACCURACIES:
        weight = 1 if objective == "accuracy" else negatives / positives
        gained, regained = found - found[0], rejected - rejected[0]
        best = np.argmax(gains := weight * gained + regained)
        error = np.sqrt(weight**2 * abs(gained[best]) + abs(regained[best]))
        return float(thresholds[best]) if gains[best] > STANDARD_ERRORS * error else EVEN
    scores = f1_scores(found, found + negatives - rejected, np.asarray(positives))
    if objective == "macro-f1":
        scores += f1_scores(rejected, rejected + missed, np.asarray(negatives))
    return float(thresholds[scores.argmax()])
