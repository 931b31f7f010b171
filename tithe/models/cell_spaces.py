"""The cell search spaces: their edges, and the operations that each edge may carry."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Family = Literal["nas-bench-201", "darts"]


class Edge(NamedTuple):
    """A connection from one node of a cell to a later one."""

    cell: str  # normal or reduce
    source: int
    target: int

    def __str__(self) -> str:
        return f"{self.cell} {self.source}->{self.target}"


Architecture = list[tuple[Edge, str]]


@dataclass(frozen=True)
class CellSpace:
    """The operations that each edge may have."""

    family: Family  # also the built-in model that trains its architectures
    operations: dict[Edge, tuple[str, ...]]

    def inputs_by_node(self) -> dict[tuple[str, int], list[Edge]]:
        """Return the edges into each node of each kind of cell."""
        nodes: dict[tuple[str, int], list[Edge]] = {}
        for edge in self.operations:
            nodes.setdefault((edge.cell, edge.target), []).append(edge)
        return nodes


INPUTS_PER_DARTS_NODE = 2
DARTS_NODES = range(2, 6)  # 0 and 1 are the two preceding cells

NONE, SKIP, NOISE = "none", "skip_connect", "noise"
MAX, AVG = "max_pool_3x3", "avg_pool_3x3"
SEP3, SEP5, DIL3, DIL5 = "sep_conv_3x3", "sep_conv_5x5", "dil_conv_3x3", "dil_conv_5x5"
CONV1, CONV3 = "nor_conv_1x1", "nor_conv_3x3"

BENCH_OPERATIONS = (NONE, SKIP, CONV1, CONV3, AVG)
DARTS_OPERATIONS = (MAX, AVG, SKIP, SEP3, SEP5, DIL3, DIL5)

BENCH_EDGES = [Edge("normal", source, target) for target in range(1, 4) for source in range(target)]
DARTS_EDGES = [
    Edge(cell, source, target)
    for cell in ("normal", "reduce")
    for target in DARTS_NODES
    for source in range(target)
]

# In the order of DARTS_EDGES, a node to a line.
_S1 = [
    (SKIP, DIL3), (SKIP, DIL5),
    (SKIP, DIL5), (SKIP, SEP3), (SKIP, DIL3),
    (MAX, SKIP), (SKIP, SEP3), (SKIP, SEP3), (SKIP, DIL3),
    (SKIP, SEP3), (MAX, SKIP), (SKIP, DIL3), (DIL3, DIL5), (DIL3, DIL5),
    (MAX, AVG), (MAX, DIL3),
    (MAX, AVG), (MAX, AVG), (SKIP, DIL5),
    (MAX, AVG), (MAX, SEP3), (SKIP, DIL3), (SKIP, DIL5),
    (MAX, AVG), (MAX, AVG), (SKIP, DIL5), (SKIP, DIL5), (SKIP, DIL5),
]  # fmt: skip

CELL_SPACES = {
    "nas-bench-201": CellSpace("nas-bench-201", dict.fromkeys(BENCH_EDGES, BENCH_OPERATIONS)),
    "darts": CellSpace("darts", dict.fromkeys(DARTS_EDGES, DARTS_OPERATIONS)),
    "s1": CellSpace("darts", dict(zip(DARTS_EDGES, _S1, strict=True))),
    "s2": CellSpace("darts", dict.fromkeys(DARTS_EDGES, (SKIP, SEP3))),
    "s3": CellSpace("darts", dict.fromkeys(DARTS_EDGES, (NONE, SKIP, SEP3))),
    "s4": CellSpace("darts", dict.fromkeys(DARTS_EDGES, (NOISE, SEP3))),
}
