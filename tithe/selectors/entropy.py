"""Entropy sampling (Na et al., 2021): favour the rows that a proxy network finds easiest and hardest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tithe.seeding import stream
from tithe.selectors.base import Floats, Learner, Selection, subset_size

LEAST_ENTROPY = 1e-12  # certainty has no logarithm


@dataclass(frozen=True)
class Entropy:
    """Selects once, by the entropy of a small proxy network's predictions."""

    fraction: float = 0.1
    proxy_epochs: int = 3
    bin_width: float = 0.5

    def select(self, learner: Learner, epoch: int) -> Selection | None:
        return None if epoch else learner.solver.share(repr(self), lambda: self._choose(learner))

    def _choose(self, learner: Learner) -> Selection:
        chances = sampling_chances(learner.proxy_logits(self.proxy_epochs), self.bin_width)
        rng, budget = stream(learner.seed, "entropy"), subset_size(self.fraction, len(chances))
        return Selection(rng.choice(len(chances), budget, replace=False, p=chances))


def sampling_chances(logits: Floats, bin_width: float) -> NDArray[np.float64]:
    """Return each row's chance, which is higher the emptier its bin of log entropy."""
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    log_probabilities = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    entropy = np.maximum(-(np.exp(log_probabilities) * log_probabilities).sum(axis=1), LEAST_ENTROPY)
    _, bins, counts = np.unique(
        np.floor(np.log10(entropy) / bin_width), return_inverse=True, return_counts=True
    )
    weights: NDArray[np.float64] = ((counts.max() - counts + 1) / counts)[bins]
    weights /= weights.sum()
    return weights
