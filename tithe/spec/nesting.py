"""Turns a space's nested and repeated keys into plain parameters, each with its path."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tithe.spec.problems import Problem, suggestion
from tithe.spec.space import FORMS, MAX_PARAMETERS, Parameter, values_of

PARAMETER: TypeAdapter[Parameter] = TypeAdapter(Parameter)


def flattened(raw_space: Mapping[Any, Any]) -> tuple[dict[Any, Any], list[Problem]]:
    """The space with dotted names in place of groups, and one parameter for each repeat."""
    named = list(_leaves(raw_space, [], {}))
    space, problems = dict(named), []
    if len(space) < len(named):
        problems.append(Problem.at(["search", "space"], "has a key both nested and written with dots"))
    flat: dict[Any, Any] = {}
    for name, raw in space.items():
        try:
            flat |= _repeated(name, raw, space) if isinstance(raw, dict) and "repeat" in raw else {name: raw}
        except ValueError as error:
            problems.append(Problem.at(["search", "space", name, "repeat"], str(error)))
    return flat, problems


def _is_group(raw: Any) -> bool:
    """Constants alone make no group, so that a misspelt range is refused."""
    if not isinstance(raw, dict) or not all(isinstance(key, str) for key in raw) or "value" in raw:
        return False
    nested = {key for key, value in raw.items() if isinstance(value, dict) and key != "when"}
    return bool(nested) and not (raw.keys() - nested) & FORMS.keys() and isinstance(raw.get("when", {}), dict)


def _leaves(group: Mapping[Any, Any], path: list[str], when: dict[Any, Any]) -> Iterator[tuple[Any, Any]]:
    for key, raw in group.items():
        if isinstance(key, str) and _is_group(raw):
            members = {name: each for name, each in raw.items() if name != "when"}
            yield from _leaves(members, [*path, key], when | raw.get("when", {}))
        elif not path:
            yield key, raw
        elif isinstance(raw, list) or not isinstance(
            own := raw.get("when", {}) if isinstance(raw, dict) else {}, dict
        ):
            yield ".".join([*path, key]), raw  # to be refused under that name
        else:
            fields = raw if isinstance(raw, dict) else {"value": raw}
            yield ".".join([*path, key]), fields | {"path": [*path, key], "when": when | own}


def _repeated(name: Any, raw: dict[str, Any], space: Mapping[Any, Any]) -> dict[str, Any]:
    fields, repeat = {key: value for key, value in raw.items() if key != "repeat"}, raw["repeat"]
    lengths = _lengths(repeat, space) if isinstance(repeat, str) else [repeat]
    if not all(type(length) is int and 0 <= length <= MAX_PARAMETERS for length in lengths) or not max(
        lengths
    ):
        raise ValueError(
            f"must be a whole number up to {MAX_PARAMETERS}, or a parameter that takes only those"
        )
    when, path = raw.get("when", {}), raw.get("path", [name])
    if not isinstance(when, dict) or not isinstance(path, list):
        return {name: fields}  # which is refused for that
    copies = {}
    for index in range(max(lengths)):
        deep_enough = {repeat: [each for each in lengths if each > index]} if isinstance(repeat, str) else {}
        copies[f"{name}.{index}"] = fields | {"path": [*path, index], "when": when | deep_enough}
    return copies


def _lengths(name: str, space: Mapping[Any, Any]) -> list[Any]:
    if name not in space:
        raise ValueError(f"is not in the space; {suggestion(name, map(str, space))}")
    try:
        return list((values_of(PARAMETER.validate_python(space[name])) or [None])[: MAX_PARAMETERS + 2])
    except ValidationError:
        return [None]
