"""Training on skewed classes for even shares or the guide rows', with no row repeated or left out."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from tithe.data.dataset import Indices, Labels
from tithe.data.device import DeviceData
from tithe.selectors.base import Floats
from tithe.selectors.mismatch import class_weights

ClassShares = Literal["even", "guide"]


class LogitOffsets:
    """Offsets that account for the classes' skew in the loss, so the model's own logits need not."""

    def __init__(self, data: DeviceData, wanted: ClassShares | None) -> None:
        self._data = data
        self._wanted = wanted
        self.values: Tensor | None = None
        if wanted and data.train.labels.ndim == 1 and self._weights(data.train.labels) is not None:
            self.values = torch.zeros(data.info.classes, device=data.device)

    def follow(self, rows: Indices) -> None:
        """Set the offsets for this epoch's rows, which a selector may have evened out already."""
        if self.values is None:
            return
        self.values.zero_()
        if (weights := self._weights(self._data.train.labels[rows])) is not None:
            self.values[: len(weights)] = torch.from_numpy(-np.log(weights))

    def _weights(self, labels: Labels) -> Floats | None:
        """How much likelier each class is to be than among these labels."""
        if self._wanted == "guide":
            return class_weights(labels, self._data.guide.labels)
        counts = np.bincount(labels, minlength=self._data.info.classes) + 1
        return np.asarray(counts.mean() / counts, np.float32)
