"""A network that holds every architecture of a space, mixed by the softmax of alpha."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from tithe.data.dataset import DataInfo
from tithe.models import notation
from tithe.models.cell_networks import BenchNetwork, DartsNetwork
from tithe.models.cell_spaces import NOISE, CellSpace, Edge

ALPHA_SCALE = 1e-3

Slot = TypeVar("Slot")  # a cell's edge, or a choice's name
Option = TypeVar("Option")


class MixedNetwork(nn.Module, ABC, Generic[Slot, Option]):
    """What DARTS-PT needs of a supernet: a row of `alpha` for each slot, and the options that it has left."""

    def __init__(self, network: nn.Module, options: Mapping[Slot, tuple[Option, ...]]) -> None:
        super().__init__()
        self.network, self.options = network, options
        self.remaining = dict(options)  # one option in a decided slot, none on a dropped edge
        self.alpha = nn.Parameter(ALPHA_SCALE * torch.randn(len(options), max(map(len, options.values()))))
        self._removed: Collection[tuple[Slot, Option]] = ()

    @property
    def undecided(self) -> list[Slot]:
        """The slots that still have several options."""
        return [slot for slot, options in self.remaining.items() if len(options) > 1]

    @abstractmethod
    def architecture(self, options: Mapping[Slot, Option]) -> Any:
        """Return the architecture that has these options, as a configuration holds it."""

    def places(self, slot: Slot) -> list[dict[Slot, Option]]:
        """Return, for each place that a slot has, the options that it lies inside, outermost first."""
        return [{}]

    def strengths(self) -> dict[tuple[Slot, Option], float]:
        """Return each option's share of its slot."""
        return {
            (slot, option): share
            for (slot, options), row in zip(self.options.items(), self.alpha, strict=True)
            for option, share in zip(options, row[: len(options)].softmax(0).tolist(), strict=True)
        }

    @contextmanager
    def without(self, slot: Slot, *options: Option) -> Iterator[None]:
        """Leave some of a slot's options out."""
        self._removed = [(slot, option) for option in options]
        try:
            yield
        finally:
            self._removed = ()


class Supernet(MixedNetwork[Edge, str]):
    """A cell space's, with every operation on every edge. They keep their weights when one is left out."""

    def __init__(self, space: CellSpace, channels: int, cells: int, data: DataInfo) -> None:
        branches = [(edge, name) for edge, names in space.operations.items() for name in names]
        stack = BenchNetwork if space.family == "nas-bench-201" else DartsNetwork
        super().__init__(stack(branches, channels, cells, data, searching=True), space.operations)
        self.space, self._branches = space, branches

    def forward(self, inputs: Tensor, labels: Tensor | None = None) -> Tensor:
        mixture: dict[tuple[Edge, str], Tensor | None] = {}
        for (edge, name), weight in zip(self._branches, self.alpha.softmax(dim=1).flatten(), strict=True):
            if name in self.remaining[edge] and (edge, name) not in self._removed:
                mixture[edge, name] = weight if len(self.remaining[edge]) > 1 else None
            elif name == NOISE and (edge, name) in self._removed:
                mixture[edge, name] = 0 * weight  # still drawn, so that the other edges' noise stays the same
        logits: Tensor = self.network(inputs, mixture)
        return logits

    def architecture(self, options: Mapping[Edge, str]) -> str:
        return notation.write(self.space.family, list(options.items()))
