"""The configuration keys that the training loop reads, with their defaults and valid values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Value = bool | int | float | str | None
Config = dict[str, Any]

ARCHITECTURE = "architecture"  # the key of a cell's text, or of the option for each of a model's choices


@dataclass(frozen=True)
class Setting:
    """A key's default, type and valid values."""

    default: Value
    kind: type
    objection: Callable[[Any], str | None]  # why a value will not do


def _expecting(default: Value, kind: type, expected: str, accepts: Callable[[Any], bool]) -> Setting:
    return Setting(
        default, kind, lambda value: None if accepts(value) else f"must be {expected}, not {value!r}"
    )


def whole_number(default: int, low: int, high: int) -> Setting:
    """A setting that takes whole numbers between two bounds."""
    expected = f"a whole number from {low} to {high}"
    return _expecting(default, int, expected, lambda value: type(value) is int and low <= value <= high)


def number(default: float | None, expected: str, within: Callable[[float], bool]) -> Setting:
    """A setting that takes the numbers for which `within` holds."""
    return _expecting(default, float, expected, lambda value: type(value) in (int, float) and within(value))


def amount(default: float) -> Setting:
    """A setting that takes 0 or more."""
    return number(default, "a number, 0 or more", lambda value: value >= 0)


def proportion(default: float) -> Setting:
    """A setting that takes from 0 up to, but not including, 1."""
    return number(default, "a number from 0 up to, but not including, 1", lambda value: 0 <= value < 1)


def one_of(default: str, *others: str) -> Setting:
    """A setting that takes one of some names."""
    names = (default, *others)
    return _expecting(default, str, f"one of {', '.join(names)}", lambda value: value in names)


DEFAULT_LR = {"sgd": 0.05, "adam": 1e-3, "adamw": 1e-3, "adadelta": 1.0, "muon": 3e-3}
SGD_ONLY = ("momentum", "nesterov")
SCHEDULE_KEYS = ("schedule", "warmup_share")

TRAINING = {
    "optimizer": one_of(*DEFAULT_LR),
    "lr": number(None, "a number above 0", lambda value: value > 0),  # the default follows the optimiser
    "momentum": number(0.9, "a number from 0 to 1", lambda value: 0 <= value <= 1),
    "nesterov": _expecting(False, bool, "true or false", lambda value: type(value) is bool),
    "weight_decay": amount(0.0),
    "batch_size": whole_number(64, 1, 65_536),
    "schedule": one_of("cosine", "constant", "linear", "wsd"),
    "warmup_share": proportion(0.0),
    "clip_norm": amount(0.0),
    "cutout": proportion(0.0),
}


def with_defaults(config: Mapping[str, Any], model_settings: Mapping[str, Setting]) -> Config:
    """The configuration with every key that the loop and the model will read."""
    defaults = {name: setting.default for name, setting in (TRAINING | dict(model_settings)).items()}
    optimizer = config.get("optimizer", defaults["optimizer"])
    defaults["lr"] = DEFAULT_LR.get(optimizer, DEFAULT_LR["adam"])  # hooks.optimizer may know others
    if optimizer != "sgd":
        defaults = {name: value for name, value in defaults.items() if name not in SGD_ONLY}
    return defaults | dict(config)


def is_architecture(name: str) -> bool:
    """Whether a key of the space or of a configuration gives the options of choices."""
    return name.partition(".")[0] == ARCHITECTURE


def dotted(config: Mapping[str, Any]) -> Config:
    """A configuration with no nested mappings, for a table: their keys are joined by dots."""
    flat: Config = {}
    for name, value in config.items():
        nested = dotted(value) if isinstance(value, dict) else {}
        flat |= {f"{name}.{key}": each for key, each in nested.items()} or {name: value}
    return flat


def merged(config: Config, changes: Config) -> Config:
    """A configuration with other values, at any depth."""
    return config | {
        name: merged(config[name], value)
        if isinstance(value, dict) and isinstance(config.get(name), dict)
        else value
        for name, value in changes.items()
    }
