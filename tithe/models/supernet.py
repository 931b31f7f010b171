"""A network that holds every architecture of a space, mixed by the softmax of alpha."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from tithe.data.dataset import DataInfo
from tithe.models.cell_networks import BenchNetwork, DartsNetwork
from tithe.models.cell_spaces import NOISE, CellSpace, Edge

ALPHA_SCALE = 1e-3


class Supernet(nn.Module):
    """A network with every operation on every edge, mixed by the softmax of `alpha`."""

    def __init__(self, space: CellSpace, channels: int, cells: int, data: DataInfo) -> None:
        super().__init__()
        self.space = space
        self.remaining = dict(space.operations)  # one operation on a decided edge, none on a dropped one
        self._branches = [(edge, name) for edge, names in space.operations.items() for name in names]
        stack = BenchNetwork if space.family == "nas-bench-201" else DartsNetwork
        self.network = stack(self._branches, channels, cells, data, searching=True)
        edges = len(space.operations)
        self.alpha = nn.Parameter(ALPHA_SCALE * torch.randn(edges, len(self._branches) // edges))
        self._removed: Collection[tuple[Edge, str]] = ()

    def forward(self, inputs: Tensor) -> Tensor:
        mixture: dict[tuple[Edge, str], Tensor | None] = {}
        for (edge, name), weight in zip(self._branches, self.alpha.softmax(dim=1).flatten(), strict=True):
            if name in self.remaining[edge] and (edge, name) not in self._removed:
                mixture[edge, name] = weight if len(self.remaining[edge]) > 1 else None
            elif name == NOISE and (edge, name) in self._removed:
                mixture[edge, name] = 0 * weight  # still drawn, so that the other edges' noise stays the same
        logits: Tensor = self.network(inputs, mixture)
        return logits

    @property
    def undecided(self) -> list[Edge]:
        """The edges that still have several operations."""
        return [edge for edge, names in self.remaining.items() if len(names) > 1]

    def strengths(self) -> dict[tuple[Edge, str], float]:
        """Return each operation's share of its edge."""
        return dict(zip(self._branches, self.alpha.softmax(dim=1).flatten().tolist(), strict=True))

    @contextmanager
    def without(self, edge: Edge, name: str) -> Iterator[None]:
        """Leave one operation out. The others keep their weights."""
        self._removed = [(edge, name)]
        try:
            yield
        finally:
            self._removed = ()
