"""Subset pretraining: many epochs on a small subset, before a few on everything."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import nn

from tithe.selectors.base import Selector
from tithe.selectors.baselines import Random
from tithe.selectors.registry import SELECTORS

SAFE_Q = 2.0
LARGEST_AUTO_FRACTION = 0.5
UNDERDETERMINED_FRACTION = 0.1


def count_parameters(model: nn.Module) -> int:
    """Count the model's trainable parameters."""
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)


def overdetermination(rows: float, outputs: int, parameters: int) -> float:
    """Return Q: the constraints that the rows put on the model, for each parameter."""
    return rows * outputs / parameters


@dataclass(frozen=True)
class Pretraining:
    """The settings of a finalist's epochs on a subset."""

    epochs: int
    selector: str = "fixed"  # or any of SELECTORS, with its defaults
    fraction: float | Literal["auto"] = "auto"
    optimizer: Literal["same", "cg", "lbfgs"] = "same"

    def subset(self, full_q: float) -> tuple[Selector, float]:
        """Return the selector and its fraction, for a model whose Q on all the training rows is `full_q`."""
        fraction, refresh_anyway = self.fraction, False
        if fraction == "auto":
            # Where no subset pins the model down it would be memorised, so it is drawn afresh every epoch.
            refresh_anyway = full_q < SAFE_Q
            needed = math.ceil(1e4 * SAFE_Q / full_q) / 1e4
            fraction = UNDERDETERMINED_FRACTION if refresh_anyway else min(needed, LARGEST_AUTO_FRACTION)
        if self.selector == "fixed":
            return Random(fraction, 1 if refresh_anyway else "never"), fraction
        return SELECTORS[self.selector](fraction=fraction), fraction
