"""Splits as uint8 tensors on the training device, and the batches made from them."""

from collections.abc import Iterator

import torch
from torch import Tensor

from tithe.data.augment import AUGMENTATIONS, Augmentation, cut_out
from tithe.data.dataset import DataInfo, Indices, Split, Splits

# Batches are prepared a block at a time: a few large operations instead of many small ones.
BLOCK_VALUES = {"cpu": 2**20, "cuda": 2**26}


class DeviceSplit:
    def __init__(self, split: Split, pixels: Tensor, info: DataInfo) -> None:
        self.labels = split.labels
        self._rows = split.rows
        self._pixels = pixels
        std = torch.tensor(info.std, device=pixels.device)
        self._scale = 1 / (255 * std)
        self._shift = torch.tensor(info.mean, device=pixels.device) / std

    def __len__(self) -> int:
        return len(self._rows)

    def batches(
        self, positions: Indices, batch_size: int, augmentation: Augmentation | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Normalised channels-last inputs and their labels, in the order of `positions`."""
        device = self._pixels.device
        block_size = batch_size * max(1, BLOCK_VALUES[device.type] // (batch_size * self._pixels[0].numel()))
        rows = torch.from_numpy(self._rows[positions]).to(device, non_blocking=True)
        labels = torch.from_numpy(self.labels[positions]).to(device, non_blocking=True)
        for block_rows, block_labels in zip(rows.split(block_size), labels.split(block_size), strict=True):
            inputs = self._prepare(self._pixels.index_select(0, block_rows), augmentation).permute(0, 3, 1, 2)
            yield from zip(inputs.split(batch_size), block_labels.split(batch_size), strict=True)

    def _prepare(self, pixels: Tensor, augmentation: Augmentation | None) -> Tensor:
        if augmentation:
            for name in augmentation.names:
                pixels = AUGMENTATIONS[name](pixels, augmentation.rng)
        inputs = pixels.contiguous().float().mul_(self._scale).sub_(self._shift)
        if augmentation and augmentation.cutout:
            return cut_out(inputs, augmentation.cutout, augmentation.rng)
        return inputs


class DeviceData:
    """On a CPU the tensors are views of the arrays, so memory-mapped pixels stay shared between workers."""

    def __init__(self, splits: Splits, device: torch.device) -> None:
        self.info = splits.info
        self.device = device
        uploaded: dict[int, Tensor] = {}

        def place(split: Split) -> DeviceSplit:
            if id(split.images) not in uploaded:
                uploaded[id(split.images)] = torch.from_numpy(split.images.pixels).to(device)
            return DeviceSplit(split, uploaded[id(split.images)], splits.info)

        self.train = place(splits.train)
        self.guide = place(splits.guide)
        self.validation = place(splits.validation)
        self.test = place(splits.test)
