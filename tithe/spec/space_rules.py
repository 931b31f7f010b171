"""What a space must satisfy as a whole, and given its model.

These read the raw document, so their findings are reported even when other parts of the spec are wrong.
"""

import graphlib
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from tithe.hyperparameters import SGD_ONLY, TRAINING, Config, Setting, Value, merged, with_defaults
from tithe.models.catalog import BUILTIN_MODELS, settings_of
from tithe.spec.fields import lower_case
from tithe.spec.nesting import PARAMETER
from tithe.spec.problems import Problem, SpecError, suggestion
from tithe.spec.search import CONDITIONS
from tithe.spec.space import (
    Choice,
    Condition,
    Constant,
    Parameter,
    Range,
    Space,
    active_only,
    as_config,
    by_name,
    matches,
    parents_first,
    prior_bounds,
    values_of,
)

MAX_FORBIDDEN_COMBINATIONS = 100_000
OWN_LOOP = "<own loop>"  # in place of a model's name: Tithe reads none of the keys
USUALLY_FLOATS = {"lr", "learning_rate", "momentum", "weight_decay", "dropout"}
# Keys that give or read values on sgd's scale, or that name the parameters of its space.
ASSUMING_SGD = [
    ("search", "start"),
    ("search", "forbidden"),
    ("final", "config"),
    ("final", "pretrain", "optimizer"),
    ("hooks", "optimizer"),
]
# What other libraries call the loop's keys, where the spelling is too far off to suggest them.
OTHER_NAMES = {
    "learningrate": "lr",
    "learnrate": "lr",
    "wd": "weight_decay",
    "bs": "batch_size",
    "maxgradnorm": "clip_norm",
    "gradientclipval": "clip_norm",
}


class ValueProblem(Problem):
    """A key or value that the built-in loop and model do not accept."""


def _settings(model: str) -> dict[str, Setting]:
    return {} if model == OWN_LOOP else TRAINING | settings_of(model)


def _with_defaults(config: Config, model: str) -> Config:
    return config if model == OWN_LOOP else with_defaults(config, settings_of(model))


def default_space(model: str, document: Mapping[Any, Any]) -> dict[str, Any]:
    """The space of a spec that gives none: the model's recipe, unless other keys count on sgd's space."""
    if model not in BUILTIN_MODELS:
        return {}
    built_in, assumes_sgd = BUILTIN_MODELS[model], any(_value_at(document, path) for path in ASSUMING_SGD)
    return built_in.recipe if built_in.recipe and not assumes_sgd else built_in.sgd_space


def _value_at(document: Any, path: Iterable[str]) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, Mapping) else None
    return document


def normalised(raw_space: Mapping[Any, Any], model: str) -> dict[Any, Any]:
    """Use what is known of each key: `dropout: {low: 0, high: 1}` is a float range, and `Adam` is `adam`."""
    settings = _settings(model)

    def spelled(name: Any, value: Any) -> Any:
        kind = settings[name].kind if name in settings else object
        return [_as_kind(kind, each) for each in value] if isinstance(value, list) else _as_kind(kind, value)

    def parameter(name: Any, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return spelled(name, raw)
        fields = {
            key: spelled(name, value) if key in ("choices", "value") else value for key, value in raw.items()
        }
        if isinstance(raw.get("when"), dict):
            fields["when"] = {parent: spelled(parent, values) for parent, values in raw["when"].items()}
        if raw.keys() & {"low", "mean"} and name in settings and settings[name].kind in (int, float):
            fields.setdefault("type", settings[name].kind.__name__)
            return _valid_bounds(fields, settings[name]) | fields
        if "low" in raw and model == OWN_LOOP and str(name).rpartition(".")[2] in USUALLY_FLOATS:
            fields.setdefault("type", "float")
        return fields

    return {name: parameter(name, raw) for name, raw in raw_space.items()}


def _valid_bounds(raw: dict[str, Any], setting: Setting) -> dict[str, float]:
    """A normal prior's bounds, drawn in to what the key accepts."""
    bounds, mean = prior_bounds(raw), raw.get("mean", 0)
    others = {"low": [0, mean / 1000, 1], "high": [1, 0.999]} if bounds else {}
    return {
        key: next((each for each in (bound, *others[key]) if not setting.objection(each)), bound)
        for key, bound in bounds.items()
    }


def _as_kind(kind: type, value: Any) -> Any:
    if kind in (int, float) and isinstance(value, str):  # a number in quotes
        with suppress(ValueError):
            return kind(value)
    return lower_case(value) if kind is str else value


def space_problems(raw_space: Mapping[Any, Any], forbidden: Any, model: str) -> Iterator[Problem]:
    """Find what is wrong with a space, its conditions and its forbidden combinations."""
    space: Space = {}
    for name, raw in raw_space.items():
        with suppress(ValidationError):  # pydantic reports these
            space[name] = PARAMETER.validate_python(raw)
    for name in raw_space:
        if name in space and space[name].path and space[name].path[0] in _settings(model):
            yield _at(name, f"the loop reads {space[name].path[0]} as one value, so give this another name")
        elif objection := _objection(name, extremes(space[name]) if name in space else [], model):
            yield ValueProblem.at(["search", "space", name], objection)
    for name in SGD_ONLY:
        if model in BUILTIN_MODELS and name in space and not may_use_sgd(space, name):
            yield _at(name, "only sgd reads it, and this space never chooses sgd")
    yield from _condition_problems(space, raw_space)
    yield from _forbidden_problems(space, raw_space, forbidden)


def may_use_sgd(space: Space, name: str) -> bool:
    """Whether a configuration in which this key is active can have sgd for its optimiser."""
    allowed = space[name].when.get("optimizer", ["sgd"]) if name in space else ["sgd"]
    return "sgd" in allowed and "sgd" in _optimizers(space)


def key_advice(name: str, known: Iterable[str]) -> str:
    """Say what to write in place of a key that nothing reads."""
    plain, known = re.sub("[^a-z]", "", name.lower()), list(known)
    if re.fullmatch("(n|num|max|train)?epochs?", plain):
        return "the search sets the epochs, so remove it and set search.max_epochs"
    usual = OTHER_NAMES.get(plain)
    return suggestion(usual if usual in known else name, known)


def _optimizers(space: Space) -> set[Value]:
    """The optimisers that trials may end up with."""
    optimizer = space.get("optimizer")
    default = {TRAINING["optimizer"].default} if optimizer is None or optimizer.when else set()
    listed = [] if optimizer is None or isinstance(optimizer, Range) else extremes(optimizer)
    return default | {each for each in listed if isinstance(each, Value)}


def config_problems(config: Mapping[Any, Any], model: str, *place: str | int) -> Iterator[Problem]:
    """What is wrong with the values in `final.config` or `search.start`."""
    for name, value in config.items():
        if objection := _objection(name, [value], model):
            yield ValueProblem.at([*place, name], objection)


def extremes(parameter: Parameter) -> list[Any]:
    """A range's two ends, or all of another parameter's values."""
    if isinstance(parameter, Range):
        return [parameter.nearest(parameter.low), parameter.nearest(parameter.high)]
    return parameter.choices if isinstance(parameter, Choice) else [parameter.value]


def _objection(name: Any, values: list[Value], model: str) -> str | None:
    settings = _settings(model)
    if name in settings:
        return next(filter(None, map(settings[name].objection, values)), None)
    if model in BUILTIN_MODELS:
        return f"neither {model} nor the optimiser reads this key; {key_advice(str(name), settings)}"
    return None


def _condition_problems(space: Space, raw_space: Mapping[Any, Any]) -> Iterator[Problem]:
    for name, parameter in space.items():
        yield from _unmatchable(parameter.when, space, raw_space, "space", name, "when")
    try:
        parents_first(space)
    except graphlib.CycleError as error:
        cycle = error.args[1]
        yield _at(cycle[0], f"conditions form a cycle: {' -> '.join(map(str, cycle))}", "when")


def _unmatchable(
    condition: Condition, space: Space, known: Iterable[Any], *place: str | int
) -> Iterator[Problem]:
    for name, values in condition.items():
        here = ["search", *place, name]
        if name not in known:
            yield Problem.at(here, f"is not in the space; {suggestion(name, map(str, known))}")
        elif name in space and values_of(space[name]) is None:
            yield Problem.at(here, "is a float range, which no condition can match")
        elif name in space and (never := [value for value in values if not space[name].allows(value)]):
            yield Problem.at(here, f"never takes the value {never[0]!r}")


def _forbidden_problems(space: Space, raw_space: Mapping[Any, Any], raw: Any) -> Iterator[Problem]:
    try:
        forbidden = CONDITIONS.validate_python(raw)
    except ValidationError:  # pydantic reports it
        return
    for number, condition in enumerate(forbidden):
        yield from _unmatchable(condition, space, raw_space, "forbidden", number)


def check_something_is_allowed(space: Space, forbidden: list[Condition]) -> None:
    """Refuse `search.forbidden` if it leaves no configuration, or ties too many to tell."""
    involved = {name for condition in forbidden for name in condition}
    for name in reversed(parents_first(space)):
        involved |= set(space[name].when) if name in involved else set()
    part = {name: space[name] for name in space if name in involved}
    values = [values_of(parameter) or () for parameter in part.values()]
    if math.prod(map(len, values)) > MAX_FORBIDDEN_COMBINATIONS:
        message = f"names parameters that have more than {MAX_FORBIDDEN_COMBINATIONS} combinations"
        raise SpecError([Problem.at(["search", "forbidden"], message)])
    actives = (active_only(part, dict(zip(part, each, strict=True))) for each in itertools.product(*values))
    if all(any(matches(active, condition) for condition in forbidden) for active in actives):
        raise SpecError([Problem.at(["search", "forbidden"], "leaves no configuration")])


def _at(name: str, message: str, *rest: str) -> Problem:
    return Problem.at(["search", "space", name, *rest], message)


def default_constants(space: Space, model: str) -> Space:
    """The keys that the space leaves to their defaults, except those that follow a searched optimiser."""
    if model == OWN_LOOP:
        return {}
    optimizer, *others = _optimizers(space)
    defaults = with_defaults({"optimizer": optimizer}, settings_of(model))
    left_out = {*space, *(["lr", *SGD_ONLY] if others else [])}
    return {
        name: PARAMETER.validate_python(value) for name, value in defaults.items() if name not in left_out
    }


def completed_start(start: Config, space: Space, model: str, number: int) -> Config:
    """A starting configuration with the space's constants, and with defaults for what else it leaves out."""
    constants = {name: each.value for name, each in space.items() if isinstance(each, Constant)}
    if model != OWN_LOOP and start.get("optimizer", constants.get("optimizer")) != constants.get("optimizer"):
        constants.pop("lr", None)  # that rate suits another optimiser
    values = _with_defaults(constants | by_name(space, start), model)
    active = active_only(space, {name: values.get(name) for name in space})
    if missing := [name for name in active if name not in values]:
        raise SpecError([Problem.at(["search", "start", number], f"must give {', '.join(missing)}")])
    kept = {name: value for name, value in values.items() if name in active or name not in space}
    return merged(as_config(space, kept), start)
