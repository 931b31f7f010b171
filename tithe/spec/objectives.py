"""Objectives' names, and which way each is better."""

import re
from typing import Literal, NamedTuple

from tithe.data.task_names import ROW_TASKS, Task

Direction = Literal["max", "min"]


class Objective(NamedTuple):
    """A metric that Tithe measures itself."""

    direction: Direction
    tasks: tuple[Task, ...] = ()  # that have it, the usual one first; all, if empty
    is_share: bool = False  # from 0 to 1, shown as a percentage; ties are told apart by the loss


_RANKED: tuple[Task, ...] = ("classification", "multi-label")
_DENSE: tuple[Task, ...] = ("per-pixel", "per-token")
_VALUES: tuple[Task, ...] = ("regression", "multi-output")
OBJECTIVES = {
    "accuracy": Objective("max", _RANKED + _DENSE, is_share=True),
    "balanced-accuracy": Objective("max", ("classification",), is_share=True),
    "f1": Objective("max", _RANKED + _DENSE, is_share=True),
    "macro-f1": Objective("max", _RANKED + _DENSE, is_share=True),
    "roc-auc": Objective("max", _RANKED, is_share=True),
    "average-precision": Objective("max", _RANKED, is_share=True),
    "iou": Objective("max", _DENSE, is_share=True),
    "loss": Objective("min"),
    "rmse": Objective("min", _VALUES),
    "mae": Objective("min", _VALUES),
    "r2": Objective("max", _VALUES),
}
# What `auto` comes to. A classification's depends on the shares of its classes.
DEFAULTS: dict[str, str] = {
    "regression": "rmse",
    "multi-output": "rmse",
    "multi-label": "average-precision",
    "per-pixel": "iou",
    "per-token": "loss",
}
FOOTPRINT = ("parameters", "latency")  # measured before a model is trained; the latter in milliseconds
RETURNED = "value"  # the name of a number that the user's loop returns, if the spec gives none
_WORDS: dict[Direction, str] = {
    "min": "loss error err rmse mse mae mape perplexity ppl nll wer cer latency",
    "max": "accuracy acc auc auroc f1 precision recall r2 iou miou dice bleu rouge reward psnr ssim",
}


def spelled(name: object) -> str:
    """A built-in metric's name as Tithe spells it."""
    return re.sub("[ _]", "-", str(name).strip().lower())


def written(name: str, value: float) -> str:
    """A metric's value, with its unit."""
    if name == "latency":
        return f"{value:.3g} ms"
    return f"{value:,.0f}" if name == "parameters" or abs(value) >= 1e4 else f"{value:.4g}"


def built_in(objective: str, direction: str | None) -> Objective | None:
    """What is known of a spec's objective, unless it is the user's, which has a `direction`."""
    return None if direction else OBJECTIVES.get(objective)


def usual_task(objective: str, direction: str | None) -> Task | None:
    """What one label for each row must mean, if this objective is to apply to it."""
    known = built_in(objective, direction)
    return next((task for task in known.tasks if task in ROW_TASKS), None) if known else None


def usual_direction(name: str) -> Direction | None:
    """The way in which a metric of this name is better, if its words leave no doubt."""
    words = set(re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    found = [direction for direction, known in _WORDS.items() if words & set(known.split())]
    return (
        found[0] if len(found) == 1 and not words & {"neg", "negative", "minus", "inverse", "gap"} else None
    )
