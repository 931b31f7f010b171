"""A search's configurations as points of the unit cube, which is all that searchers see."""

import itertools
import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.hyperparameters import Config
from tithe.models import notation
from tithe.models.cell_spaces import CELL_SPACES, INPUTS_PER_DARTS_NODE, CellSpace, Edge
from tithe.spec.search import CellSearch, ConfigSearch
from tithe.spec.space import (
    Choice,
    Constant,
    Parameter,
    Range,
    Space,
    active_only,
    as_config,
    by_name,
    identity,
    matches,
)

Point = NDArray[np.float64]


class Encoding:
    """One axis for each parameter that varies. Whole numbers and choices divide theirs into intervals."""

    def __init__(self, search: ConfigSearch | CellSearch) -> None:
        self._cells = search if isinstance(search, CellSearch) else None
        self._space = search.space if isinstance(search, ConfigSearch) else _cell_parameters(search)
        self._forbidden = search.forbidden if isinstance(search, ConfigSearch) else []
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
        return (
            _cell_config(self._cells, values)
            if self._cells
            else as_config(self._space, active_only(self._space, values))
        )

    def encode(self, config: Config) -> Point:
        """The point of a configuration, with NaN for its inactive parameters."""
        values = _cell_values(self._cells, config) if self._cells else by_name(self._space, config)
        return np.array(
            [_place(each, values[name]) if name in values else np.nan for name, each in self.axes.items()]
        )

    def allows(self, config: Config) -> bool:
        """Whether none of the forbidden combinations is in a configuration."""
        return not any(matches(by_name(self._space, config), condition) for condition in self._forbidden)


def _stretched(parameter: Range, number: float) -> float:
    """A number on the scale on which the parameter's values are spread evenly."""
    scale = math.log if parameter.log else float
    prior = _prior(parameter)
    return prior.cdf(scale(number)) if prior else scale(number)


def _prior(parameter: Range) -> NormalDist | None:
    if parameter.mean is None or parameter.std is None:
        return None
    return NormalDist(math.log(parameter.mean) if parameter.log else parameter.mean, parameter.std)


def _ends(parameter: Range) -> tuple[float, float]:
    """An axis's two ends, stretched. Each of a countable range's values gets an interval around it."""
    margin = parameter.spacing / 2
    high = parameter.low + (parameter.count - 1) * parameter.spacing if parameter.count else parameter.high
    return _stretched(parameter, parameter.low - margin), _stretched(parameter, high + margin)


def _value(parameter: Parameter, place: float) -> Any:
    if isinstance(parameter, Constant):
        return parameter.value
    if isinstance(parameter, Choice):
        return parameter.choices[min(int(place * len(parameter.choices)), len(parameter.choices) - 1)]
    low, high = _ends(parameter)
    number = low + place * (high - low)
    if prior := _prior(parameter):
        number = prior.inv_cdf(min(max(number, 1e-15), 1 - 1e-15))
    return parameter.nearest(math.exp(number) if parameter.log else number)


def _place(parameter: Range | Choice, value: Any) -> float:
    if isinstance(parameter, Choice):
        return (list(map(identity, parameter.choices)).index(identity(value)) + 0.5) / len(parameter.choices)
    low, high = _ends(parameter)
    return (_stretched(parameter, value) - low) / ((high - low) or 1)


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
