"""A cell space as ordinary choices, for the algorithms that train one architecture at a time."""

import itertools
from collections.abc import Iterator

from tithe.hyperparameters import Config
from tithe.models import notation
from tithe.models.cell_spaces import CELL_SPACES, INPUTS_PER_DARTS_NODE, CellSpace, Edge
from tithe.spec.search import CellSearch
from tithe.spec.space import Choice, Space


def cell_parameters(search: CellSearch) -> Space:
    """For each node, which edges feed it and which operation each of them carries. All are indices."""
    space = CELL_SPACES[search.space]
    counts = {}
    for node, wirings in _wirings(space):
        counts[f"{node} inputs"] = len(wirings)
        counts |= {
            f"{node} operation {slot}": len(space.operations[edge]) for slot, edge in enumerate(wirings[0])
        }
    return {name: Choice(choices=list(range(count))) for name, count in counts.items()}


def cell_config(search: CellSearch, values: Config) -> Config:
    space = CELL_SPACES[search.space]
    architecture = [
        (edge, space.operations[edge][values[f"{node} operation {slot}"]])
        for node, wirings in _wirings(space)
        for slot, edge in enumerate(wirings[values[f"{node} inputs"]])
    ]
    return {"architecture": notation.write(space.family, architecture)} | search.sizes()


def _wirings(space: CellSpace) -> Iterator[tuple[str, list[tuple[Edge, ...]]]]:
    for (cell, target), edges in space.inputs_by_node().items():
        inputs = INPUTS_PER_DARTS_NODE if space.family == "darts" else len(edges)
        yield f"{cell} {target}", list(itertools.combinations(edges, inputs))
