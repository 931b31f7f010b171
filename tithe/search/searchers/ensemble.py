"""A few small neural networks that learn the same results, and disagree where there are none."""

from collections.abc import Hashable, Mapping

import numpy as np

from tithe.search.searchers.encoding import Point
from tithe.seeding import stream

NETWORKS, HIDDEN = 5, 16
STEPS, RATE, DECAY = 50, 0.03, 1e-3  # of RMSprop, on all the results at once

Features = Mapping[Hashable, float]  # one that is left out is 0


class Ensemble:
    """Networks of one hidden layer, trained side by side: scikit-learn's take ten times as long in turn."""

    def __init__(self, features: list[Features], results: Point) -> None:
        self._columns = {
            key: column for column, key in enumerate({key: 0 for row in features for key in row})
        }
        inputs, rng = self._matrix(features), stream("predictors")
        self._first = rng.normal(
            0, np.square(inputs).sum(axis=1).mean() ** -0.5, (NETWORKS, inputs.shape[1], HIDDEN)
        )
        self._second = rng.normal(0, 1 / HIDDEN, (NETWORKS, HIDDEN, 1))
        targets = ((results - results.mean()) / (results.std() or 1))[:, None]
        squares = [np.zeros_like(self._first), np.zeros_like(self._second)]
        for step in range(STEPS):
            hidden = np.maximum(inputs @ self._first, 0)
            errors = (hidden @ self._second - targets) / len(targets)
            gradients = (
                inputs.T @ (errors * self._second.swapaxes(1, 2) * (hidden > 0)),
                hidden.swapaxes(1, 2) @ errors,
            )
            for weights, gradient, square in zip(
                (self._first, self._second), gradients, squares, strict=True
            ):
                gradient += DECAY * weights
                square += (gradient**2 - square) / min(step + 1, 10)
                weights -= RATE * (1 - step / STEPS) * gradient / np.sqrt(square + 1e-12)

    def predict(self, features: list[Features]) -> Point:
        """Each network's standardised result for each row."""
        return np.asarray(np.maximum(self._matrix(features) @ self._first, 0) @ self._second)[..., 0]

    def _matrix(self, features: list[Features]) -> Point:
        """The last column takes the keys that no result had, and is then made the biases' input."""
        matrix = np.zeros((len(features), len(self._columns) + 1))
        for row, values in zip(matrix, features, strict=True):
            row[[self._columns.get(key, -1) for key in values]] = list(values.values())
        matrix[:, -1] = 1
        return matrix
