"""Training on skewed classes for the guide rows' shares, with no row repeated or left out."""

import numpy as np
import torch
from torch import Tensor

from tithe.data.dataset import Indices
from tithe.data.device import DeviceData
from tithe.selectors.mismatch import class_weights


class LogitOffsets:
    """In the loss they account for the skew, so the model's own logits need not."""

    def __init__(self, data: DeviceData, wanted: bool) -> None:
        self._data = data
        self.values: Tensor | None = None
        if wanted and class_weights(data.train.labels, data.guide.labels) is not None:
            self.values = torch.zeros(data.info.classes, device=data.device)

    def follow(self, rows: Indices) -> None:
        """A selector may have evened out this epoch's rows already."""
        if self.values is None:
            return
        self.values.zero_()
        if (weights := class_weights(self._data.train.labels[rows], self._data.guide.labels)) is not None:
            self.values[: len(weights)] = torch.from_numpy(-np.log(weights))
