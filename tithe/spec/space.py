"""The parameters of a search space, and which of them are active together."""

import copy
import graphlib
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    Tag,
    ValidationInfo,
    field_validator,
)
from typing_extensions import TypeAliasType

from tithe.hyperparameters import Config, Value
from tithe.spec.fields import AnyCase, Number, Section, expecting

MAX_PARAMETERS = 100
MAX_CHOICES = 1000
LARGEST_BOUND = 1e15  # whole numbers stay exact as floats
PRIOR_WIDTH = 4  # standard deviations on each side, where a normal prior has no bounds

_Plain = StrictBool | StrictInt | StrictFloat | StrictStr | None
Json = TypeAliasType("Json", "_Plain | list[Json] | dict[StrictStr, Json]")
Scalar = Annotated[_Plain, expecting("a finite number, text, true, false or null")]
AnyValue = Annotated[
    Json, expecting("a finite number, text, true, false or null, or a list or mapping of them")
]
OneOrMore = Annotated[
    list[Scalar],
    Field(min_length=1),
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
]
Bound = Annotated[Number, Field(ge=-LARGEST_BOUND, le=LARGEST_BOUND)]
Width = Annotated[Number, Field(gt=0, le=LARGEST_BOUND)]
Condition = dict[str, OneOrMore]


def unless_empty(default: Any, description: str) -> Any:
    """A field that a stored spec shows only where it is set."""
    return Field(default, description=description, exclude_if=lambda value: value == default)


def identity(value: Any) -> Hashable:
    """What to compare values by. Python holds that true is 1 and false is 0, and a spec does not."""
    if isinstance(value, dict):
        return frozenset((key, identity(each)) for key, each in value.items())
    return ("list", *map(identity, value)) if isinstance(value, list) else (isinstance(value, bool), value)


def is_among(value: Any, values: Iterable[Any]) -> bool:
    """Whether the value is one of those."""
    return identity(value) in map(identity, values)


def matches(values: Mapping[str, Any], condition: Condition) -> bool:
    """Whether each parameter that the condition names is active, and has a listed value."""
    return all(name in values and is_among(values[name], listed) for name, listed in condition.items())


class Conditional(Section):
    """What every form of parameter may have."""

    when: Condition = Field({}, description="Active only while each named parameter has a listed value.")
    path: list[StrictStr | StrictInt] = unless_empty([], "Its place in a nested configuration.")


class Range(Conditional):
    """Numbers between two bounds, evenly or by a normal prior."""

    type: Annotated[Literal["int", "float"], AnyCase] = "float"
    log: bool = False
    mean: Bound | None = unless_empty(None, "Of a normal prior; with `log`, its median.")
    std: Width | None = unless_empty(None, "With `log`, of the natural logarithm.")
    low: Bound
    high: Bound
    step: Width | None = unless_empty(None, "Between neighbouring values, from `low`.")

    @field_validator("std")
    @classmethod
    def _check_prior(cls, std: float | None, info: ValidationInfo) -> float | None:
        if "mean" in info.data and (std is None) != (info.data["mean"] is None):
            raise ValueError("a normal prior needs both mean and std")
        return std

    @field_validator("low", "high")
    @classmethod
    def _check_bound(cls, bound: float, info: ValidationInfo) -> float:
        if info.data.get("type") == "int" and not bound.is_integer():
            raise ValueError("must be a whole number")
        if info.field_name == "low" and info.data.get("log") and bound <= 0:
            raise ValueError("must be above 0 in a log range")
        if info.field_name == "high" and bound <= info.data.get("low", -float("inf")):
            raise ValueError(f"must be above low ({info.data['low']:g})")
        if (mean := info.data.get("mean")) is not None and (
            bound > mean if info.field_name == "low" else bound < mean
        ):
            raise ValueError(f"must not leave out the mean ({mean:g})")
        return bound

    @field_validator("step")
    @classmethod
    def _check_step(cls, step: float | None, info: ValidationInfo) -> float | None:
        if step and info.data.get("log"):
            raise ValueError("does not go with log; list the values as choices")
        if step and info.data.get("type") == "int" and not step.is_integer():
            raise ValueError("must be a whole number")
        if step and step > (info.data.get("high", math.inf) - info.data.get("low", 0)) * (1 + 1e-9):
            raise ValueError("must not be above high - low")
        return step

    @property
    def spacing(self) -> float:
        """The distance between neighbouring values; 0 if any number will do."""
        return self.step or float(self.type == "int")

    @property
    def count(self) -> int | None:
        """How many values it has, if they can be counted."""
        return math.floor(round((self.high - self.low) / self.spacing, 9)) + 1 if self.spacing else None

    def nearest(self, number: float) -> Value:
        """The value that is closest to a number."""
        if self.count:
            steps = min(max(round((number - self.low) / self.spacing), 0), self.count - 1)
            number = self.low + steps * self.spacing
            return (
                int(number) if self.type == "int" else round(number, 9 - math.floor(math.log10(self.spacing)))
            )
        return float(min(max(number, self.low), self.high))

    def allows(self, value: Any) -> bool:
        """Whether a condition on this value can hold."""
        return bool(self.count) and type(value) in (int, float) and value == self.nearest(value)


class Choice(Conditional):
    """Listed values."""

    choices: list[AnyValue] = Field(min_length=1, max_length=MAX_CHOICES)

    @field_validator("choices")
    @classmethod
    def _check_distinct(cls, choices: list[Any]) -> list[Any]:
        if len(set(map(identity, choices))) < len(choices):
            raise ValueError("lists a value twice")
        return choices

    def allows(self, value: Any) -> bool:
        """Whether a condition on this value can hold."""
        return is_among(value, self.choices)


class Constant(Conditional):
    """One value."""

    value: AnyValue

    def allows(self, value: Any) -> bool:
        """Whether a condition on this value can hold."""
        return is_among(value, [self.value])


FORMS = {"value": "<constant>", "choices": "<choice>"} | dict.fromkeys(
    ["low", "high", "mean", "std"], "<range>"
)


def _form(parameter: Any) -> str | None:
    keys = dict(parameter) if isinstance(parameter, dict | Section) else {}
    return next((form for key, form in FORMS.items() if key in keys), None)


def _expand_shorthand(parameter: Any) -> Any:
    if not isinstance(parameter, dict | list | Section):
        return {"value": parameter}
    if _form(parameter) != "<range>" or not isinstance(parameter, dict):
        return parameter
    whole = type(parameter.get("step") or 1) is int and all(
        type(parameter.get(key)) is int for key in ("low", "high")
    )
    parameter = {"type": "int" if whole else "float", **parameter}
    return prior_bounds(parameter) | parameter


def prior_bounds(raw: Mapping[str, Any]) -> dict[str, float]:
    """The bounds of a normal prior that gives none."""
    mean, std = raw.get("mean"), raw.get("std")
    if not (
        isinstance(mean, int | float)
        and isinstance(std, int | float)
        and abs(mean) + abs(std) < LARGEST_BOUND
    ):
        return {}
    if raw.get("log"):
        factor = math.exp(min(PRIOR_WIDTH * abs(std), 30))
        low, high = mean / factor, min(mean * factor, LARGEST_BOUND)
    else:
        low, high = mean - PRIOR_WIDTH * std, mean + PRIOR_WIDTH * std
    unit = raw.get("step") or raw.get("type") == "int"
    if isinstance(unit, int | float) and 1 / LARGEST_BOUND < unit < LARGEST_BOUND:  # values are its multiples
        low, high = unit * math.ceil(low / unit), unit * math.floor(high / unit)
    return {"low": low, "high": high}


Parameter = Annotated[
    Annotated[Range, Tag("<range>")]
    | Annotated[Choice, Tag("<choice>")]
    | Annotated[Constant, Tag("<constant>")],
    Discriminator(
        _form,
        custom_error_type="parameter",
        custom_error_message="must be a constant, {low: ..., high: ...} or {choices: [...]}",
    ),
    BeforeValidator(_expand_shorthand, json_schema_input_type=Range | Choice | Constant | Value),
]
Space = dict[str, Parameter]


def values_of(parameter: Parameter) -> Sequence[Any] | None:
    """Every value that a parameter can take, or None for a float range with very many."""
    if not isinstance(parameter, Range):
        return parameter.choices if isinstance(parameter, Choice) else [parameter.value]
    if parameter.type == "int":
        return range(int(parameter.low), int(parameter.high) + 1, int(parameter.spacing))
    if not parameter.count or parameter.count > MAX_CHOICES:
        return None
    return [parameter.nearest(parameter.low + steps * parameter.spacing) for steps in range(parameter.count)]


def parents_first(space: Space) -> list[str]:
    """The names, each after those that its condition reads. A cycle raises graphlib.CycleError."""
    return list(graphlib.TopologicalSorter({name: list(space[name].when) for name in space}).static_order())


def active_only(space: Space, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values of the parameters whose conditions hold, by name."""
    active: dict[str, Any] = {}
    for name in parents_first(space) if any(each.when for each in space.values()) else space:
        if matches(active, space[name].when):
            active[name] = values[name]
    return {name: active[name] for name in space if name in active}


def as_config(space: Space, values: Mapping[str, Any]) -> Config:
    """Values by name, put in their places. A repeated parameter is a list even if none of it is active."""
    config: Config = {}
    for name in {**space, **values}:
        *parents, key = space[name].path or [name] if name in space else [name]
        if name not in values and not isinstance(key, int):
            continue
        holder: Any = config
        for parent, child in zip(parents, [*parents[1:], key], strict=False):
            holder = holder.setdefault(parent, [] if isinstance(child, int) else {})
        if name in values:
            value = copy.deepcopy(values[name])
            holder.append(value) if isinstance(key, int) else holder.update({key: value})
    return config


def by_name(space: Space, config: Config) -> dict[str, Any]:
    """The values that a configuration has for the space's parameters."""
    values = {}
    for name, parameter in space.items():
        holder: Any = config
        for key in parameter.path or [name]:
            listed = isinstance(key, int) and isinstance(holder, list) and key < len(holder)
            if not listed and not (isinstance(holder, dict) and key in holder):
                break
            holder = holder[key]
        else:
            values[name] = holder
    return values
