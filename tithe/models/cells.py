"""One cell, for supernets and stand-alone networks alike. A node's outgoing edges share their work."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tithe.models.cell_spaces import CONV1, CONV3, NOISE, NONE, SKIP, Edge
from tithe.models.operations import build_operation, has_weights

# The operations that a supernet runs, each with its weight; None on a decided edge.
Mixture = Mapping[tuple[Edge, str], Tensor | None]
_Branch = tuple[int, nn.Module, Tensor | None]  # target node, operation, weight


class Cell(nn.Module):
    """A graph of operations, in which each node is the sum of its incoming branches."""

    def __init__(
        self,
        branches: Sequence[tuple[Edge, str]],
        channels: int,
        inputs: int,
        searching: bool,
        reduces: bool = False,
    ) -> None:
        super().__init__()
        self._inputs = inputs
        self._stride = 2 if reduces else 1
        self._nodes = max(edge.target for edge, _ in branches) + 1
        self._branches = [(edge, name) for edge, name in branches if name != NONE]
        self.operations = nn.ModuleList(
            build_operation(
                name, channels, self._stride_from(edge.source), searching, searching and inputs > 1
            )
            for edge, name in self._branches
        )

    def forward(
        self, inputs: list[Tensor], mixture: Mixture | None, drop: Tensor | None = None
    ) -> list[Tensor]:
        """Return every node after the inputs. `drop` is the chance that an example skips a branch."""
        groups: list[dict[str, list[_Branch]]] = [{} for _ in range(self._nodes)]
        for branch, operation in zip(self._branches, self.operations, strict=True):
            if mixture is None or branch in mixture:
                edge, name = branch
                weight = None if mixture is None else mixture[branch]
                groups[edge.source].setdefault(name, []).append((edge.target, operation, weight))
        nodes = dict(enumerate(inputs))
        for source in range(self._nodes):
            if source not in nodes:
                nodes[source] = torch.zeros_like(inputs[-1][:, :, :: self._stride, :: self._stride])
            for target, output, weight in self._outputs(source, nodes[source], groups[source], drop):
                nodes[target] = _accumulate(nodes.get(target), output, weight)
        return [nodes[node] for node in range(self._inputs, self._nodes)]

    def _outputs(
        self, source: int, node: Tensor, groups: dict[str, list[_Branch]], drop: Tensor | None
    ) -> Iterator[tuple[int, Tensor, Tensor | None]]:
        stride = self._stride_from(source)
        activated = functional.relu(node) if any(has_weights(name, stride) for name in groups) else node
        for name, branches in groups.items():
            if name in (CONV1, CONV3) and all(weight is not None for _, _, weight in branches):
                yield from _convolve_together(activated, branches)
                continue
            learned = has_weights(name, stride)
            shared = None if learned or name == NOISE else branches[0][1](node)
            for target, operation, weight in branches:
                output = operation(activated if learned else node) if shared is None else shared
                if drop is not None and (learned or name != SKIP):
                    kept = torch.rand(len(node), 1, 1, 1, device=node.device) >= drop
                    output = output * (kept / (1 - drop)).to(output.dtype)
                yield target, output, weight

    def _stride_from(self, source: int) -> int:
        return self._stride if source < self._inputs else 1


def _convolve_together(activated: Tensor, branches: list[Any]) -> Iterator[tuple[int, Tensor, None]]:
    """One wide convolution for several edges. Batch normalisation applies their weights at no extra cost."""
    kernels = torch.cat([operation[0].weight for _, operation, _ in branches])
    channels = activated.shape[1]
    scale = (
        torch.stack([weight for _, _, weight in branches])[:, None]
        .expand(-1, channels)
        .flatten()
        .contiguous()
    )
    outputs = functional.conv2d(activated, kernels, padding=kernels.shape[-1] // 2)
    outputs = functional.batch_norm(outputs, None, None, scale, torch.zeros_like(scale), training=True)
    parts = outputs.split(channels, dim=1) if len(branches) > 1 else [outputs]
    for (target, _, _), part in zip(branches, parts, strict=True):
        yield target, part, None


def _accumulate(total: Tensor | None, output: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return output if total is None else total + output
    return output * weight if total is None else torch.addcmul(total, output, weight.to(output.dtype))
