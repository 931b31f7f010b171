"""How the training rows differ from the guide rows, where they do by more than chance."""

import math

import numpy as np

from tithe.data.dataset import IGNORED, Labels
from tithe.selectors.base import Floats, LastLayer

CLASS_DEVIATIONS = 4  # of the chi-squared statistic, above its mean
CRITICAL_DISTANCE = 1.63  # Kolmogorov and Smirnov's, at 1%
MAX_WRONG = 0.9
MAX_FALSE_SUSPECTS = 0.25  # of the rows dropped. A weak model suspects too many right labels to help


def class_weights(train: Labels, guide: Labels) -> Floats | None:
    """Return how much likelier each class is among the guide rows. None if the shares agree."""
    if train.dtype.kind == "f":
        return None
    share = len(guide) / len(train)
    expected = np.bincount(train) * share
    found = np.bincount(guide, minlength=len(expected))[: len(expected)]
    pooled = found * share + expected  # the variance of their difference, since both sides are samples
    present = pooled > 0
    freedom = max(int(present.sum()) - 1, 1)
    statistic = (np.square(found - expected)[present] / pooled[present]).sum()
    if statistic <= freedom + CLASS_DEVIATIONS * math.sqrt(2 * freedom):
        return None
    return np.asarray((found + 1) / (expected + 1), np.float32)  # a small guide set rules out no class


def margin_losses(scores: LastLayer) -> Floats:
    """Return how far the model is from predicting each label. A class that it predicts has none."""
    flat = scores.flat()
    logits, labels = flat.logits, flat.labels
    if labels.dtype.kind == "f":
        losses = np.abs(logits - labels.reshape(len(labels), -1)).mean(axis=1)
    elif labels.ndim > 1:
        losses = np.maximum(np.where(labels, -logits, logits), 0).mean(axis=1)
    else:
        losses = (logits.max(axis=1) - logits[np.arange(len(labels)), labels.clip(0)]) * (labels != IGNORED)
    return np.asarray(losses.reshape(-1, scores.per_row).mean(axis=1))


def mismatch(candidates: Floats, guide: Floats) -> float:
    """Compare margin losses: above 0, the share of labels to drop; below 0, the guide rows are harder."""
    levels = np.concatenate([candidates, guide])
    of_candidates, of_guide = (
        np.searchsorted(np.sort(side), levels, side="right") / len(side) for side in (candidates, guide)
    )
    gaps = of_guide - of_candidates
    widest = np.abs(gaps).argmax()
    if abs(gaps[widest]) <= CRITICAL_DISTANCE * math.sqrt(1 / len(candidates) + 1 / len(guide)):
        return 0.0
    if gaps[widest] < 0:
        return float(gaps[widest])
    # Few wrong labels have a small loss, so the shortfall of such rows gives their share.
    wrong = min(float(gaps[widest] / of_guide[widest]), MAX_WRONG)
    right_but_dropped = (1 - wrong) * np.mean(guide > np.quantile(candidates, 1 - wrong))
    return wrong if right_but_dropped <= MAX_FALSE_SUSPECTS * wrong else 0.0
