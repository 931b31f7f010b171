"""A search's configurations as points of the unit cube, which is all that searchers see."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tithe.hyperparameters import Config, Value
from tithe.models import notation
from tithe.models.cell_spaces import CELL_SPACES, INPUTS_PER_DARTS_NODE, CellSpace, Edge
from tithe.spec.search import CellSearch, ConfigSearch
from tithe.spec.space import Choice, Constant, Parameter, Range, Space, active_only, identity

Point = NDArray[np.float64]


class Encoding:
    """One axis for each parameter that varies. Whole numbers and choices divide theirs into intervals."""

    def __init__(self, search: ConfigSearch | CellSearch) -> None:
        self._cells = search if isinstance(search, CellSearch) else None
        self._space = search.space if isinstance(search, ConfigSearch) else _cell_parameters(search)
        self.axes = {
            name: parameter
            for name, parameter in self._space.items()
            if isinstance(parameter, Range) or (isinstance(parameter, Choice) and len(parameter.choices) > 1)
        }
        # How many choices each axis has; 0 for a range.
        self.choices = np.array([len(getattr(each, "choices", ())) for each in self.axes.values()], int)

    def decode(self, point: Point) -> Config:
        """The configuration at a point, without its inactive parameters."""
        places = dict(zip(self.axes, point.tolist(), strict=True))
        values = {name: _value(parameter, places.get(name, 0)) for name, parameter in self._space.items()}
        return _cell_config(self._cells, values) if self._cells else active_only(self._space, values)

    def encode(self, config: Config) -> Point:
        """The point of a configuration, with NaN for its inactive parameters."""
        values = _cell_values(self._cells, config) if self._cells else config
        return np.array(
            [_place(each, values[name]) if name in values else np.nan for name, each in self.axes.items()]
        )


def _ends(parameter: Range) -> tuple[float, float]:
    """An axis's two ends, on the parameter's scale."""
    margin = 0.5 if parameter.type == "int" else 0
    low, high = parameter.low - margin, parameter.high + margin
    return (math.log(low), math.log(high)) if parameter.log else (low, high)


def _value(parameter: Parameter, place: float) -> Value:
    if isinstance(parameter, Constant):
        return parameter.value
    if isinstance(parameter, Choice):
        return parameter.choices[min(int(place * len(parameter.choices)), len(parameter.choices) - 1)]
    low, high = _ends(parameter)
    value = math.exp(low + place * (high - low)) if parameter.log else low + place * (high - low)
    value = round(value) if parameter.type == "int" else value
    return parameter.cast(min(max(value, parameter.low), parameter.high))


def _place(parameter: Range | Choice, value: Value) -> float:
    if isinstance(parameter, Choice):
        return (list(map(identity, parameter.choices)).index(identity(value)) + 0.5) / len(parameter.choices)
    assert isinstance(value, int | float)
    low, high = _ends(parameter)
    return ((math.log(value) if parameter.log else value) - low) / ((high - low) or 1)


def _cell_parameters(search: CellSearch) -> Space:
    """For each node, which edges feed it and which operation each of them carries. All are indices."""
    space = CELL_SPACES[search.space]
    counts = {}
    for node, wirings in _wirings(space):
        counts[f"{node} inputs"] = len(wirings)
        counts |= {
            f"{node} operation {slot}": len(space.operations[edge]) for slot, edge in enumerate(wirings[0])
        }
    return {name: Choice(choices=list(range(count))) for name, count in counts.items()}


def _cell_config(search: CellSearch, values: Config) -> Config:
    space = CELL_SPACES[search.space]
    architecture = [
        (edge, space.operations[edge][values[f"{node} operation {slot}"]])
        for node, wirings in _wirings(space)
        for slot, edge in enumerate(wirings[values[f"{node} inputs"]])
    ]
    return {"architecture": notation.write(space.family, architecture)} | search.sizes()


def _cell_values(search: CellSearch, config: Config) -> Config:
    space, values = CELL_SPACES[search.space], {}
    chosen = dict(notation.read(space.family, config["architecture"]))
    for node, wirings in _wirings(space):
        wiring = next(edges for edges in wirings if all(edge in chosen for edge in edges))
        values[f"{node} inputs"] = wirings.index(wiring)
        for slot, edge in enumerate(wiring):
            values[f"{node} operation {slot}"] = space.operations[edge].index(chosen[edge])
    return values


def _wirings(space: CellSpace) -> Iterator[tuple[str, list[tuple[Edge, ...]]]]:
    for (cell, target), edges in space.inputs_by_node().items():
        inputs = INPUTS_PER_DARTS_NODE if space.family == "darts" else len(edges)
        yield f"{cell} {target}", list(itertools.combinations(edges, inputs))
