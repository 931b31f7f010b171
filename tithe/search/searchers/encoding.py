"""A spec's space as ConfigSpace, in the form that both hpbandster and DEHB can handle."""

from collections.abc import Mapping
from typing import Any

from ConfigSpace import Categorical, ConfigurationSpace, Float, Integer

from tithe.hyperparameters import Config, Value
from tithe.spec.space import Choice, Constant, Parameter, Range, Space, active_only

Point = dict[str, Any]


def config_space(space: Space, seed: int) -> ConfigurationSpace:
    """Only what varies, with choices as indices. `decode` applies conditions, so every point is whole."""
    encoded = ConfigurationSpace(seed=seed)
    for name, parameter in space.items():
        if isinstance(parameter, Range) and parameter.type == "int":
            encoded.add(Integer(name, (int(parameter.low), int(parameter.high)), log=parameter.log))
        elif isinstance(parameter, Range):
            # On the unit interval, because ConfigSpace rounds bounds to 13 decimal places.
            encoded.add(Float(name, (0.0, 1.0)))
        elif isinstance(parameter, Choice) and len(parameter.choices) > 1:
            encoded.add(Categorical(name, range(len(parameter.choices))))
    return encoded


def decode(space: Space, point: Mapping[str, Any]) -> Config:
    return active_only(
        space, {name: _value(parameter, point.get(name, 0)) for name, parameter in space.items()}
    )


def _value(parameter: Parameter, encoded: Any) -> Value:
    if isinstance(parameter, Constant):
        return parameter.value
    if isinstance(parameter, Choice):
        return parameter.choices[int(encoded)]
    if parameter.type == "int":
        return int(encoded)
    low, high, position = parameter.low, parameter.high, float(encoded)
    value = low ** (1 - position) * high**position if parameter.log else low + position * (high - low)
    return float(min(max(value, low), high))
