"""A model on its data, in the layout and precision that suit the device."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tithe.data.augment import Augmentation
from tithe.data.dataset import Indices
from tithe.data.device import DeviceData, DeviceSplit
from tithe.errors import TitheError
from tithe.seeding import stream
from tithe.selectors.base import LastLayer
from tithe.selectors.probe import inference, read_last_layer
from tithe.workers.tuning import Precision, choose_layout, wants_bfloat16

# Input values per scoring batch: a CPU wants the activations in cache, a GPU wants few launches.
SCORING_VALUES = {"cpu": 2**16, "cuda": 2**21}


class DivergedError(TitheError):
    pass


@dataclass(frozen=True)
class Scores:
    accuracy: float
    loss: float


class Harness:
    def __init__(self, model: nn.Module, data: DeviceData, batch_size: int, precision: Precision) -> None:
        self.model = model.to(data.device).train()
        self.data = data
        self.batch_size = batch_size
        sample, _ = next(data.train.batches(np.arange(2), 2))
        self._layout = choose_layout(model, sample, data.info.classes)
        self.bfloat16 = wants_bfloat16(precision, model, sample.clone(memory_format=self._layout), batch_size)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.data.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False)

    def batches(
        self,
        split: DeviceSplit,
        positions: Indices,
        batch_size: int,
        augmentation: Augmentation | None = None,
    ) -> Iterator[tuple[Tensor, Tensor]]:
        for inputs, labels in split.batches(positions, batch_size, augmentation):
            yield inputs.to(memory_format=self._layout), labels

    def evaluate(self, split: DeviceSplit, positions: Indices | None = None) -> Scores:
        positions = np.arange(len(split)) if positions is None else positions
        batches, places = self._scoring_batches(split, positions)
        with inference(self.model), self.autocast():
            logits = torch.cat([self.model(inputs) for inputs, _ in batches]).float().cpu()[places]
        labels = torch.from_numpy(split.labels[positions])
        loss = functional.cross_entropy(logits, labels).item()
        if not math.isfinite(loss):
            raise DivergedError("diverged: the held-out loss was not finite")
        return Scores(accuracy=int((logits.argmax(dim=1) == labels).sum()) / len(labels), loss=loss)

    def score(self, name: Literal["train", "guide"], positions: Indices) -> LastLayer:
        batches, places = self._scoring_batches(
            self.data.train if name == "train" else self.data.guide, positions
        )
        with self.autocast():
            scores = read_last_layer(self.model, batches, self.data.info.classes).take(places)
        if not np.isfinite(scores.logits).all():
            raise DivergedError("diverged: the model's outputs were not finite")
        return scores

    def _scoring_batches(
        self, split: DeviceSplit, positions: Indices
    ) -> tuple[Iterator[tuple[Tensor, Tensor]], Indices]:
        """Batches of the rows, and where each row is in them.

        They are shuffled and of one size, since a supernet normalises by the batch and data may be sorted.
        """
        seed_globals(0)  # a model that is random even in evaluation scores the same every time
        most = max(SCORING_VALUES[self.data.device.type] // math.prod(self.data.info.shape), self.batch_size)
        count = math.ceil(len(positions) / most)
        size = math.ceil(len(positions) / count)
        order = stream("scoring").permutation(len(positions))
        return self.batches(split, np.resize(positions[order], count * size), size), np.argsort(order)


def seed_globals(seed: int) -> None:
    """A user's model may draw from any of these."""
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)
