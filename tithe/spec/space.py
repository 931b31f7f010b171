"""The parameters of a search space, and which of them are active together."""

import graphlib
from collections.abc import Iterable, Mapping, Sequence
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

from tithe.hyperparameters import Config, Value
from tithe.spec.fields import AnyCase, Number, Section, expecting

MAX_PARAMETERS = 100
MAX_CHOICES = 1000
LARGEST_BOUND = 1e15  # whole numbers stay exact as floats

Scalar = Annotated[
    StrictBool | StrictInt | StrictFloat | StrictStr | None,
    expecting("a finite number, text, true, false or null"),
]
OneOrMore = Annotated[
    list[Scalar],
    Field(min_length=1),
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
]
Bound = Annotated[Number, Field(ge=-LARGEST_BOUND, le=LARGEST_BOUND)]


def identity(value: Value) -> tuple[bool, Value]:
    """What to compare values by. Python holds that true is 1 and false is 0, and a spec does not."""
    return isinstance(value, bool), value


def is_among(value: Value, values: Iterable[Value]) -> bool:
    return identity(value) in map(identity, values)


class Conditional(Section):
    when: dict[str, OneOrMore] = Field(
        {}, description="Active only while each named parameter has a listed value."
    )


class Range(Conditional):
    type: Annotated[Literal["int", "float"], AnyCase] = "float"
    log: bool = False
    low: Bound
    high: Bound

    @field_validator("low", "high")
    @classmethod
    def _check_bound(cls, bound: float, info: ValidationInfo) -> float:
        if info.data.get("type") == "int" and not bound.is_integer():
            raise ValueError("must be a whole number")
        if info.field_name == "low" and info.data.get("log") and bound <= 0:
            raise ValueError("must be above 0 in a log range")
        if info.field_name == "high" and bound <= info.data.get("low", -float("inf")):
            raise ValueError(f"must be above low ({info.data['low']:g})")
        return bound

    def cast(self, number: float) -> Value:
        return int(number) if self.type == "int" else float(number)

    def allows(self, value: Value) -> bool:
        return self.type == "int" and type(value) is int and self.low <= value <= self.high


class Choice(Conditional):
    choices: list[Scalar] = Field(min_length=1, max_length=MAX_CHOICES)

    @field_validator("choices")
    @classmethod
    def _check_distinct(cls, choices: list[Value]) -> list[Value]:
        if len(set(map(identity, choices))) < len(choices):
            raise ValueError("lists a value twice")
        return choices

    def allows(self, value: Value) -> bool:
        return is_among(value, self.choices)


class Constant(Conditional):
    value: Scalar

    def allows(self, value: Value) -> bool:
        return is_among(value, [self.value])


def _form(parameter: Any) -> str | None:
    keys = dict(parameter) if isinstance(parameter, dict | Section) else {}
    forms = [("value", "<constant>"), ("choices", "<choice>"), ("low", "<range>"), ("high", "<range>")]
    return next((form for key, form in forms if key in keys), None)


def _expand_shorthand(parameter: Any) -> Any:
    if not isinstance(parameter, dict | list | Section):
        return {"value": parameter}
    if _form(parameter) == "<range>" and isinstance(parameter, dict) and "type" not in parameter:
        whole = all(type(parameter.get(bound)) is int for bound in ("low", "high"))
        return {"type": "int" if whole else "float", **parameter}
    return parameter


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


def values_of(parameter: Parameter) -> Sequence[Value] | None:
    """Every value that a parameter can take, or None for a float range."""
    if isinstance(parameter, Range):
        return range(int(parameter.low), int(parameter.high) + 1) if parameter.type == "int" else None
    return parameter.choices if isinstance(parameter, Choice) else [parameter.value]


def parents_first(space: Space) -> list[str]:
    """Raises graphlib.CycleError if conditions depend on each other."""
    return list(graphlib.TopologicalSorter({name: list(space[name].when) for name in space}).static_order())


def active_only(space: Space, values: Mapping[str, Value]) -> Config:
    active: Config = {}
    for name in parents_first(space):
        if all(
            parent in active and is_among(active[parent], allowed)
            for parent, allowed in space[name].when.items()
        ):
            active[name] = values[name]
    return {name: active[name] for name in space if name in active}
