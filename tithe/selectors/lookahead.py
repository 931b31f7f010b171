"""GLISTER's gain, in factored form.

A row's last-layer gradient is g = [d; d h'], with d = softmax(logits) - onehot(label) and features h. Its
gain against the mean guide gradient v = [v_b; v_W] is d . (v_b + v_W h), so no per-row gradient is built.
"""

import numpy as np

from tithe.data.dataset import IGNORED, Indices, Labels
from tithe.selectors.base import Floats, LastLayer


def residuals(logits: Floats, labels: Labels) -> Floats:
    """Return the loss's gradient at the outputs. Both are outputs by rows, which NumPy reduces faster.

    A regression's is scaled so that its curvature is a half, the most that cross-entropy has.
    """
    if labels.dtype.kind == "f":
        return np.asarray((logits - labels.T) / 2, np.float32)
    if labels.ndim > 1:
        return np.asarray((1 + np.tanh(logits / 2)) / 2 - labels.T, np.float32)
    values: Floats = np.exp(logits - logits.max(axis=0))
    values /= values.sum(axis=0)
    ignored = labels == IGNORED
    values[np.where(ignored, 0, labels), np.arange(len(labels))] -= 1
    values[:, ignored] = 0
    return values


class Lookahead:
    """The guide rows as they would be scored after one step of size `step` on every row taken so far."""

    def __init__(self, candidates: LastLayer, guide: LastLayer, step: float) -> None:
        self._per_row, candidates, guide = candidates.per_row, candidates.flat(), guide.flat()
        self._features = candidates.features
        self._residuals = residuals(np.ascontiguousarray(candidates.logits.T), candidates.labels).T.copy()
        self._guide = guide
        self._guide_logits = guide.logits.T.copy()
        self._step = step / self._per_row

    def gains(self, positions: Indices) -> Floats:
        """Estimate how much a step on each candidate would reduce the guide loss."""
        guide_residuals = residuals(self._guide_logits, self._guide.labels) / len(self._guide.labels)
        bias_gradient, weight_gradient = guide_residuals.sum(axis=1), guide_residuals @ self._guide.features
        positions = self._entries(positions)
        direction = bias_gradient + self._features[positions] @ weight_gradient.T
        gains: Floats = (self._residuals[positions] * direction).sum(axis=1)
        return gains if self._per_row == 1 else gains.reshape(-1, self._per_row).mean(axis=1)

    def take(self, positions: Indices) -> None:
        """Apply a step on these candidates to the guide rows' logits."""
        positions = self._entries(positions)
        steps = self._step * self._residuals[positions].T
        self._guide_logits -= steps.sum(axis=1, keepdims=True)
        self._guide_logits -= np.linalg.multi_dot([steps, self._features[positions], self._guide.features.T])

    def _entries(self, rows: Indices) -> Indices:
        """Where the rows' tokens or pixels are."""
        return (
            rows if self._per_row == 1 else (rows[:, None] * self._per_row + np.arange(self._per_row)).ravel()
        )
