"""What a short run says of a full training, for the parameters that are known by their names."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tithe.search.searchers.encoding import Point
from tithe.spec.space import Choice, Range

RATE_POWER = 0.12  # the best rate grows by this power of how much shorter a run is
DROPOUT_STEP = 0.04  # the best dropout falls by this much each time that a run is e times shorter
OVERFITTING_EPOCHS = 5  # a model that sees its rows less often has little to gain by dropout

RATE = re.compile(r"\b(lr|learning rate)$|^lr (?!decay|min|end|final|gamma|factor)")
DECAY = re.compile(r"\b(wd|weight decay)$|^(decay|l2)$")
DROPOUT = re.compile(r"\b(dropout|drop path)\b")


class _Axis(NamedTuple):
    slope: float = 0
    pull: float = 0.3
    doubt: float = 0.06


class LengthShift:
    """Says how far a short run's best point lies from a full training's. Distances are shares of an axis.

    Attributes:
        pulls: For each axis, what a squared distance from its centre costs, in deviations of the results.
        doubts: For each, how far off a short run's advice may well be.
    """

    def __init__(self, axes: Mapping[str, Range | Choice], max_epochs: float) -> None:
        known = [_axis(name, each, max_epochs) for name, each in axes.items()]
        self._slopes, self.pulls, self.doubts = np.array(known).T

    def at(self, share: float) -> Point:
        """The distance along each axis, for a run of this share of a full training."""
        return np.asarray(-math.log(share) * self._slopes)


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
    if not parameter.log and DROPOUT.search(words) and max_epochs >= OVERFITTING_EPOCHS:
        return _Axis(slope=-min(DROPOUT_STEP / (parameter.high - parameter.low), 0.1), doubt=0.3)
    return _Axis()
