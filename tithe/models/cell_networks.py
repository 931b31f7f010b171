"""The networks that cells are stacked into: NAS-Bench-201's and DARTS's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tithe.data.dataset import DataInfo
from tithe.errors import TitheError
from tithe.hyperparameters import Config
from tithe.models import notation
from tithe.models.cell_spaces import DARTS_NODES, Edge
from tithe.models.cells import Cell, Mixture
from tithe.models.operations import FactorisedReduction, conv, norm

SMALLEST_SIDE = 8  # it is halved twice

Branches = Sequence[tuple[Edge, str]]


class WithAuxiliary(NamedTuple):
    """What a network with an auxiliary head returns in training."""

    logits: Tensor
    auxiliary: Tensor
    weight: float


def _check_side(data: DataInfo) -> None:
    if len(data.shape) != 3 or min(data.shape[1:]) < SMALLEST_SIDE:
        raise TitheError(
            f"cell networks need images of at least {SMALLEST_SIDE} pixels a side; set data.resize"
        )


class _ResidualReduction(nn.Module):
    def __init__(self, channels: int, searching: bool) -> None:
        super().__init__()
        wider = 2 * channels
        self.main = nn.Sequential(
            *(nn.ReLU(), conv(channels, wider, 3, stride=2), norm(wider, searching, affine=True)),
            *(nn.ReLU(inplace=True), conv(wider, wider, 3), norm(wider, searching, affine=True)),
        )
        self.shortcut = nn.Sequential(nn.AvgPool2d(2, ceil_mode=True), conv(channels, wider, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        total: Tensor = self.main(inputs) + self.shortcut(inputs)
        return total


class BenchNetwork(nn.Module):
    """Three stages of `cells` cells, with a residual reduction between them."""

    def __init__(
        self, branches: Branches, channels: int, cells: int, data: DataInfo, searching: bool
    ) -> None:
        super().__init__()
        _check_side(data)
        self.layers = nn.ModuleList(
            [conv(data.shape[0], channels, 3), norm(channels, searching, affine=True)]
        )
        for stage in range(3):
            if stage:
                self.layers.append(_ResidualReduction(channels, searching))
                channels *= 2
            self.layers.extend(Cell(branches, channels, 1, searching) for _ in range(cells))
        self.layers.extend([norm(channels, searching, affine=True), nn.ReLU(inplace=True)])
        self.classifier = nn.Linear(channels, data.classes)

    def forward(self, inputs: Tensor, mixture: Mixture | None = None) -> Tensor:
        for layer in self.layers:
            inputs = layer([inputs], mixture)[-1] if isinstance(layer, Cell) else layer(inputs)
        logits: Tensor = self.classifier(inputs.mean((2, 3)))
        return logits


class _DartsLayer(nn.Module):
    """A cell, after the convolutions that bring its two inputs to its width."""

    def __init__(
        self, cell: Cell, widths: list[int], channels: int, after_reduction: bool, searching: bool
    ) -> None:
        super().__init__()
        self.older = (
            FactorisedReduction(widths[0], channels, searching)
            if after_reduction
            else nn.Sequential(conv(widths[0], channels, 1), norm(channels, searching))
        )
        self.newer = nn.Sequential(conv(widths[1], channels, 1), norm(channels, searching))
        self.cell = cell

    def forward(self, older: Tensor, newer: Tensor, mixture: Mixture | None, drop: Tensor | None) -> Tensor:
        return torch.cat(self.cell([self.older(older), self.newer(newer)], mixture, drop), dim=1)


def _auxiliary_head(width: int, data: DataInfo) -> nn.Module:
    # At 32 pixels, a 5x5 window with stride 3. Other sizes pool to 2x2 in the same proportions.
    height, side = (math.ceil(pixels / 4) for pixels in data.shape[1:])
    stride = (max(1, 3 * height // 8), max(1, 3 * side // 8))
    return nn.Sequential(
        nn.AvgPool2d((height - stride[0], side - stride[1]), stride),
        *(conv(width, 128, 1), nn.BatchNorm2d(128), nn.ReLU(inplace=True)),
        *(nn.Conv2d(128, 768, 2, bias=False), nn.BatchNorm2d(768), nn.ReLU(inplace=True)),
        *(nn.Flatten(), nn.Linear(768, data.classes)),
    )


class DartsNetwork(nn.Module):
    """`cells` cells in all, of which those at one and two thirds of the depth reduce."""

    drop_chance: Tensor

    def __init__(
        self,
        branches: Branches,
        channels: int,
        cells: int,
        data: DataInfo,
        searching: bool,
        drop_path: float = 0,
        auxiliary: float = 0,
    ) -> None:
        super().__init__()
        _check_side(data)
        self._drop_path, self._auxiliary_weight = drop_path, auxiliary
        self._reductions = (cells // 3, 2 * cells // 3)
        widths = [3 * channels] * 2
        self.stem = nn.Sequential(conv(data.shape[0], widths[0], 3), norm(widths[0], searching, affine=True))
        self.layers = nn.ModuleList()
        for depth in range(cells):
            reduces = depth in self._reductions
            channels *= 2 if reduces else 1
            own = [branch for branch in branches if (branch[0].cell == "reduce") == reduces]
            cell = Cell(own, channels, 2, searching, reduces)
            self.layers.append(_DartsLayer(cell, widths, channels, depth - 1 in self._reductions, searching))
            widths = [widths[1], len(DARTS_NODES) * channels]
        self.classifier = nn.Linear(widths[1], data.classes)
        self.auxiliary = _auxiliary_head(widths[1], data) if auxiliary else None
        # A tensor, so that it can change under a CUDA graph.
        self.register_buffer("drop_chance", torch.zeros(()), persistent=False)

    def begin_epoch(self, progress: float) -> None:
        """Raise the chance of dropping a path in step with the training's progress."""
        self.drop_chance.fill_(self._drop_path * progress)

    def forward(self, inputs: Tensor, mixture: Mixture | None = None) -> Tensor | WithAuxiliary:
        drop = self.drop_chance if self.training and self._drop_path else None
        output, auxiliary = self.stem(inputs), None
        older = newer = output.relu()  # every reader of a cell begins with ReLU, so it is taken once
        for depth, layer in enumerate(self.layers):
            output = layer(older, newer, mixture, drop)
            older, newer = newer, output.relu()
            if self.training and self.auxiliary and depth == self._reductions[1]:
                auxiliary = self.auxiliary(newer)
        logits: Tensor = self.classifier(output.mean((2, 3)))
        return logits if auxiliary is None else WithAuxiliary(logits, auxiliary, self._auxiliary_weight)


def bench_network(config: Config, data: DataInfo) -> nn.Module:
    """Build the NAS-Bench-201 network of the configuration's architecture."""
    branches = notation.read("nas-bench-201", config["architecture"])
    return BenchNetwork(branches, config["channels"], config["cells"], data, searching=False)


def darts_network(config: Config, data: DataInfo) -> nn.Module:
    """Build the DARTS network of the configuration's architecture."""
    branches = notation.read("darts", config["architecture"])
    sizes = (config["channels"], config["cells"])
    return DartsNetwork(branches, *sizes, data, False, config["drop_path"], config["auxiliary"])
