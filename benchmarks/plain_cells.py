"""Cells computed the obvious way, edge by edge: the baseline for speed, and the reference for the tests."""

import copy

import torch

from tithe.models.cells import Cell
from tithe.models.operations import has_weights


class PlainCell(Cell):
    def forward(self, inputs, mixture, drop=None):
        nodes = list(inputs)
        for target in range(self._inputs, self._nodes):
            terms = []
            for (edge, name), operation in zip(self._branches, self.operations, strict=True):
                if edge.target == target and (edge, name) in mixture:
                    node, weight = nodes[edge.source], mixture[edge, name]
                    output = operation(
                        node.relu() if has_weights(name, self._stride_from(edge.source)) else node
                    )
                    terms.append(output if weight is None else weight * output)
            nodes.append(sum(terms[1:], terms[0]) if terms else torch.zeros_like(nodes[-1]))
        return nodes[self._inputs :]


def make_cells_plain(model):
    for module in model.modules():
        if isinstance(module, Cell):
            module.__class__ = PlainCell
    return model


def with_plain_cells(model):
    return make_cells_plain(copy.deepcopy(model))
