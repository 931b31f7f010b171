"""What a short run says of a full training, for the parameters that are known by their names."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tithe.search.searchers.encoding import Point
from tithe.search.searchers.surrogate import Trend
from tithe.spec.space import Choice, Range

RATE_POWER = 0.12  # the best rate grows by this power of how much shorter a run is
DROPOUT_STEP = 0.04  # the best dropout falls by this much each time that a run is e times shorter
DROPOUT_HARM = 1  # to a very short run, across the range, in deviations of the results
# A model with fewer of either has more to lose by dropout than to gain.
OVERFITTING_EPOCHS, OVERFITTING_PARAMETERS_A_ROW = 5, 10

RATE = re.compile(r"\b(lr|learning rate)$|^lr (?!decay|min|end|final|gamma|factor)")
DECAY = re.compile(r"\b(wd|weight decay)$|^(decay|l2)$")
DROPOUT = re.compile(r"\b(dropout|drop path)\b")


class _Axis(NamedTuple):
    slope: float = 0
    pull: float = 0.3
    doubt: float = 0.06
    harm: float = 0


class LengthShift:
    """Says how far a short run's best point lies from a full training's. Distances are shares of an axis.

    Attributes:
        pulls: For each axis, what a squared distance from its centre costs, in deviations of the results.
        doubts: For each, how far off a short run's advice may well be.
    """

    def __init__(self, axes: Mapping[str, Range | Choice], max_epochs: float) -> None:
        known = [_axis(name, each, max_epochs) for name, each in axes.items()]
        self._slopes, self.pulls, self.doubts, self._harms = np.array(known).T
        self._max_epochs = max_epochs

    def share_of(self, length: float) -> float:
        """The share of a full training that a run of this length is."""
        return min(length / self._max_epochs, 1)

    def at(self, share: float, parameters_a_row: float) -> Point:
        """The distance along each axis, for a run of this share of a full training."""
        overfits = parameters_a_row >= OVERFITTING_PARAMETERS_A_ROW
        return np.asarray(-math.log(share) * np.where(self._harms, overfits, 1) * self._slopes)

    def trend(self, share: float) -> Trend:
        """What to expect of such runs before any result, so that one lucky run does not lead the search."""
        return lambda points: (1 - share) * points @ self._harms


def _axis(name: str, parameter: Range | Choice, max_epochs: float) -> _Axis:
    if not isinstance(parameter, Range):
        return _Axis(pull=0, doubt=0)
    words = " ".join(re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    if DECAY.search(words):  # it acts over so many steps that a short run hardly feels it
        return _Axis(pull=10, doubt=0.2)
    if parameter.std or parameter.spacing:
        return _Axis()
    if parameter.log and RATE.search(words):
        return _Axis(slope=min(RATE_POWER / math.log(parameter.high / parameter.low), 0.05))
    if parameter.log or not DROPOUT.search(words):
        return _Axis()
    if max_epochs < OVERFITTING_EPOCHS:
        return _Axis(harm=DROPOUT_HARM)
    slope = -min(DROPOUT_STEP / (parameter.high - parameter.low), 0.1)
    return _Axis(slope, doubt=0.3, harm=DROPOUT_HARM)
