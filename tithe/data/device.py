"""Splits as raw tensors on the training device, and the batches made from them."""

import copy
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from tithe.data.augment import AUGMENTATIONS, Augmentation, cut_out
from tithe.data.dataset import DataInfo, Indices, Labels, Split, Splits
from tithe.data.items import Batch, Inputs
from tithe.data.preparation import preparation
from tithe.data.streaming.rows import streamed
from tithe.data.streaming.splits import SplitStream, arranged, sampled
from tithe.data.text import trimmed
from tithe.errors import TitheError

# Batches are prepared a block at a time: a few large operations instead of many small ones.
BLOCK_VALUES = {"cpu": 2**20, "cuda": 2**26}
MAX_GPU_SHARE = 0.25  # of the trial's GPU memory; a larger set stays on the host and is sent block by block


class DeviceSplit:
    """One split, which makes batches on the device.

    Attributes:
        labels: Each row's, with a regression's standardised.
        varies: Whether its Dataset has random transforms. Batches with an augmentation run them afresh.
        sampled: How many of the first positions can be read in any order: all, unless the split is streamed.
    """

    def __init__(
        self, split: Split, inputs: Tensor | SplitStream, info: DataInfo, device: torch.device
    ) -> None:
        self._info = info
        self.labels = self._standardised(split.labels)
        self.varies = split.examples.varies
        self._examples = split.examples
        self._rows = split.rows
        self._inputs = inputs
        self._device = device
        self._images = info.kind == "image"
        self._black = info.black
        self._prepare = preparation(info).to(device)
        self._row_values = max(math.prod(split.examples.inputs.shape[1:]), math.prod(info.shape))
        self.sampled = (isinstance(inputs, SplitStream) and inputs.sampled) or len(split.rows)

    def __len__(self) -> int:
        return len(self._rows)

    def shuffled(self, positions: Indices, rng: np.random.Generator) -> Indices:
        """Return a random order of these positions, as indices into them, that is quick to read."""
        order = rng.permutation(len(positions))
        return self._inputs.by_window(positions, order) if isinstance(self._inputs, SplitStream) else order

    def batches(
        self, positions: Indices, batch_size: int, augmentation: Augmentation | None = None
    ) -> Iterator[tuple[Any, Tensor]]:
        """Yield prepared inputs and their labels, in the order of `positions`.

        The inputs are a tensor, with images channels-last, or else a Batch that is padded to its longest row.
        """
        if self._info.is_padded or (self.varies and augmentation):
            for first in range(0, len(positions), batch_size):
                seed = int(augmentation.rng.integers(2**32)) if augmentation and self.varies else 0
                raw, targets = self._read(positions[first : first + batch_size], seed)
                yield self._prepared(raw.to(self._device), augmentation), self.on_device(targets)
            return
        block_size = batch_size * max(1, BLOCK_VALUES[self._device.type] // (batch_size * self._row_values))
        labels = torch.from_numpy(self.labels[positions]).to(self._device, non_blocking=True)
        for block, block_labels in zip(
            self._blocks(positions, block_size), labels.split(block_size), strict=True
        ):
            inputs = self._prepared(block.to(self._device), augmentation)
            yield from zip(inputs.split(batch_size), _widened(block_labels).split(batch_size), strict=True)

    def raw(self, positions: Indices) -> Inputs:
        """Return rows as an export takes them, on the CPU."""
        if self._info.is_padded:
            return self._read(positions, 0)[0].to("cpu")
        return torch.from_numpy(self._examples.inputs[self._rows[positions]])

    def origins(self, positions: Indices) -> tuple[Indices, list[str]]:
        """Return these rows' numbers in their source, and their files."""
        return self._examples.origins(self._rows[positions])

    def on_device(self, labels: Labels) -> Tensor:
        """Return some of `labels` as a loss takes them."""
        return _widened(torch.from_numpy(labels).to(self._device))

    def _blocks(self, positions: Indices, size: int) -> Iterator[Tensor]:
        if isinstance(inputs := self._inputs, SplitStream):
            return map(torch.from_numpy, inputs.blocks(positions, size))
        rows = torch.from_numpy(self._rows[positions]).to(inputs.device, non_blocking=True)
        return (inputs.index_select(0, each) for each in rows.split(size))

    def _read(self, positions: Indices, seed: int) -> tuple[Inputs, Labels]:
        rows = self._rows[positions]
        if not self._examples.read:
            return torch.from_numpy(trimmed(self._examples.inputs[rows])), self.labels[positions]
        raw, labels = self._examples.read(rows, seed)
        return raw if isinstance(raw, Batch) else torch.from_numpy(raw), self._standardised(labels)

    def _standardised(self, labels: Labels) -> Labels:
        """Values are learnt standardised; `Task.targets` undoes it."""
        if labels.dtype.kind != "f":
            return labels
        return np.asarray((labels - self._info.target_mean) / self._info.target_std, np.float32)

    def _prepared(self, raw: Any, augmentation: Augmentation | None) -> Any:
        if augmentation and (augmentation.names or augmentation.cutout) and not self._images:
            raise TitheError("data.augment and cutout apply to images alone; set augment to []")
        if augmentation:
            for augment in map(AUGMENTATIONS.__getitem__, augmentation.names):
                # They fill with 0, which may be far darker than any pixel of a 16-bit image.
                raw = (
                    augment(raw - self._black, augmentation.rng) + self._black
                    if self._black
                    else augment(raw, augmentation.rng)
                )
        inputs: Tensor = self._prepare(raw)
        if augmentation and augmentation.cutout:
            return cut_out(inputs, augmentation.cutout, augmentation.rng)
        return inputs


class SplitDataset(Dataset[tuple[Tensor, Tensor]]):
    """A split as a torch Dataset, for a loop that makes its own batches."""

    def __init__(self, split: DeviceSplit) -> None:
        self.split, self.targets, self.classes = split, split.labels, list(split._info.class_names)

    def __len__(self) -> int:
        return len(self.split)

    def __getitem__(self, position: int) -> tuple[Tensor, Tensor]:
        return self.__getitems__([position])[0]

    def __getitems__(self, positions: list[int]) -> list[tuple[Tensor, Tensor]]:
        # Its random transforms follow torch's generator, as they would in the Dataset itself.
        afresh = (
            Augmentation(np.random.default_rng(int(torch.randint(2**32, ())))) if self.split.varies else None
        )
        return list(zip(*next(self.split.batches(np.array(positions), len(positions), afresh)), strict=True))


class DeviceData:
    """The four splits, on the training device.

    On a CPU the tensors are views of the arrays, so memory-mapped inputs stay shared between workers.
    """

    def __init__(self, splits: Splits, device: torch.device) -> None:
        self.info = splits.info
        self.device = device
        self.guide_is_spare = splits.guide_is_spare
        uploaded: dict[int, Tensor] = {}

        def place(split: Split) -> DeviceSplit:
            if source := streamed(split.examples.inputs):
                return DeviceSplit(split, SplitStream(source, split.rows), splits.info, device)
            if id(split.examples) not in uploaded:
                with warnings.catch_warnings(action="ignore"):  # the map is read-only, and is never written
                    inputs = torch.from_numpy(split.examples.inputs)
                uploaded[id(split.examples)] = (
                    inputs.to(device) if not self.info.is_padded and _has_room(device, inputs) else inputs
                )
            return DeviceSplit(split, uploaded[id(split.examples)], splits.info, device)

        self.train = place(splits.train)
        self.guide = place(sampled(splits.guide))
        self.validation = place(splits.validation)
        self.test = place(splits.test)
        for held_out in (self.guide, self.validation, self.test):
            held_out.varies = False  # scores must repeat
        self._with_guide: DeviceSplit | None = None
        if splits.guide_is_spare:
            rows = np.sort(np.concatenate([splits.train.rows, splits.guide.rows]))
            self._with_guide = place(arranged(Split(splits.train.examples, rows))[0])

    def for_final_training(self) -> "DeviceData":
        """Return the data with the guide rows among the training rows, unless the user held them out."""
        data = copy.copy(self)
        data.train = self._with_guide or self.train
        return data


def _widened(labels: Tensor) -> Tensor:
    """Masks and several labels are stored in narrow types."""
    return labels.float() if labels.dtype == torch.bool or labels.is_floating_point() else labels.long()


def allowed_gpu_bytes() -> float:
    """Return this process's share of its GPU's memory."""
    return float(torch.cuda.get_per_process_memory_fraction() * torch.cuda.mem_get_info()[1])


def _has_room(device: torch.device, inputs: Tensor) -> bool:
    if device.type != "cuda":
        return True
    return inputs.nbytes <= MAX_GPU_SHARE * allowed_gpu_bytes()
