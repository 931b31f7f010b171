"""GLISTER's gain, in factored form.

A row's last-layer gradient is g = [d; d h'], with d = softmax(logits) - onehot(label) and features h. Its
gain against the mean guide gradient v = [v_b; v_W] is d . (v_b + v_W h), so no per-row gradient is built.
"""

import numpy as np

from tithe.data.dataset import Indices, Labels
from tithe.selectors.base import Floats, LastLayer


def residuals(logits: Floats, labels: Labels) -> Floats:
    """Return the loss's gradient at the outputs. Both are outputs by rows, which NumPy reduces faster.

    A regression's is scaled so that its curvature is a half, the most that cross-entropy has.
    """
    if labels.dtype.kind == "f":
        return np.asarray((logits - labels) / 2, np.float32)
    values: Floats = np.exp(logits - logits.max(axis=0))
    values /= values.sum(axis=0)
    values[labels, np.arange(len(labels))] -= 1
    return values


class Lookahead:
    """The guide rows as they would be scored after one step of size `step` on every row taken so far."""

    def __init__(self, candidates: LastLayer, guide: LastLayer, step: float) -> None:
        self._features = candidates.features
        self._residuals = residuals(np.ascontiguousarray(candidates.logits.T), candidates.labels).T.copy()
        self._guide = guide
        self._guide_logits = guide.logits.T.copy()
        self._step = step

    def gains(self, positions: Indices) -> Floats:
        """Estimate how much a step on each candidate would reduce the guide loss."""
        guide_residuals = residuals(self._guide_logits, self._guide.labels) / len(self._guide.labels)
        bias_gradient, weight_gradient = guide_residuals.sum(axis=1), guide_residuals @ self._guide.features
        direction = bias_gradient + self._features[positions] @ weight_gradient.T
        gains: Floats = (self._residuals[positions] * direction).sum(axis=1)
        return gains

    def take(self, positions: Indices) -> None:
        """Apply a step on these candidates to the guide rows' logits."""
        steps = self._step * self._residuals[positions].T
        self._guide_logits -= steps.sum(axis=1, keepdims=True)
        self._guide_logits -= np.linalg.multi_dot([steps, self._features[positions], self._guide.features.T])
