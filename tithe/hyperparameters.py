"""The configuration keys that the training loop reads, with their defaults and valid values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Value = bool | int | float | str | None
Config = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    default: Value
    kind: type
    expected: str
    accepts: Callable[[Any], bool]


def whole_number(default: int, low: int, high: int) -> Setting:
    expected = f"a whole number from {low} to {high}"
    return Setting(default, int, expected, lambda value: type(value) is int and low <= value <= high)


def number(default: float | None, expected: str, within: Callable[[float], bool]) -> Setting:
    return Setting(default, float, expected, lambda value: type(value) in (int, float) and within(value))


def proportion(default: float) -> Setting:
    return number(default, "a number from 0 up to, but not including, 1", lambda value: 0 <= value < 1)


def one_of(default: str, *others: str) -> Setting:
    names = (default, *others)
    return Setting(default, str, f"one of {', '.join(names)}", lambda value: value in names)


DEFAULT_LR = {"sgd": 0.05, "adam": 1e-3, "adamw": 1e-3, "adadelta": 1.0}

TRAINING = {
    "optimizer": one_of(*DEFAULT_LR),
    "lr": number(None, "a number above 0", lambda value: value > 0),  # the default follows the optimiser
    "momentum": proportion(0.9),
    "weight_decay": number(0.0, "a number, 0 or more", lambda value: value >= 0),
    "batch_size": whole_number(64, 1, 65_536),
    "schedule": one_of("cosine", "constant"),
}


def with_defaults(config: Mapping[str, Any], model_settings: Mapping[str, Setting]) -> Config:
    """The configuration with every key that the loop and the model will read."""
    defaults = {name: setting.default for name, setting in (TRAINING | dict(model_settings)).items()}
    optimizer = config.get("optimizer", defaults["optimizer"])
    defaults["lr"] = DEFAULT_LR[optimizer]
    if optimizer != "sgd":
        del defaults["momentum"]
    return defaults | dict(config)
