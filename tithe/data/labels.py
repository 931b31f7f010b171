"""Labels as sources have them, and as training needs them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import Labels, Task
from tithe.errors import TitheError

MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "?", "<na>")
MOST_CLASSES = 100_000
MOST_EVIDENT_CLASSES = 20  # more whole numbers than this in a table may as well be amounts


def checked_label(label: Any, place: str) -> Any:
    if isinstance(label, str) and label.strip().lower() not in MISSING_WORDS:
        return label.strip()
    if isinstance(label, int | float) and math.isfinite(label):
        return label
    if label is None or isinstance(label, str | float):
        raise TitheError(f"{place}: the label is missing or not finite ({label!r})")
    raise TitheError(f"{place}: a label must be one number or one name, not a {type(label).__name__}")


def infer_task(labels: NDArray[Any], from_table: bool) -> Task:
    if labels.dtype.kind in "Ub":
        return "classification"
    if (labels % 1).any():
        return "regression"
    distinct = len(np.unique(labels))
    if distinct > MOST_EVIDENT_CLASSES and (from_table or distinct > len(labels) / 2):
        raise TitheError(
            f"the labels are {distinct} different whole numbers, which may be classes or amounts. "
            "Set data.task to classification or regression"
        )
    return "classification"


def as_targets(labels: NDArray[Any], name: str) -> Labels:
    if labels.dtype.kind == "U":
        raise TitheError(
            f"{name}: a regression needs numbers for labels, not text such as {str(labels[0])!r}"
        )
    return labels.astype(np.float64)


def class_names(labels: NDArray[Any], name: str) -> tuple[Any, ...]:
    names = _whole(np.unique(labels)).tolist()
    if len(names) > MOST_CLASSES:
        raise TitheError(f"{name} has {len(names)} classes, and the limit is {MOST_CLASSES}")
    spellings: dict[str, Any] = {}
    for each in names:  # single letters, as in handwriting, do differ by case
        if isinstance(each, str) and len(each) > 1 and spellings.setdefault(each.casefold(), each) != each:
            raise TitheError(
                f"{name} has the labels {spellings[each.casefold()]!r} and {each!r}, "
                "which differ only in case. "
                "Spell them alike, or clearly apart"
            )
    return tuple(names)


def class_numbers(labels: NDArray[Any], names: Sequence[Any], name: str) -> Labels:
    numbers = {str(each).casefold(): number for number, each in enumerate(names)}
    numbers |= {str(each): number for number, each in enumerate(names)}
    distinct, places = np.unique(labels, return_inverse=True)
    found = []
    for each in map(str, _whole(distinct).tolist()):
        if (number := numbers.get(each, numbers.get(each.casefold()))) is None:
            raise TitheError(f"{name} has the label {each!r}, which the training data lacks")
        found.append(number)
    return np.array(found, np.int64)[places]


def _whole(labels: NDArray[Any]) -> NDArray[Any]:
    """Class 1.0 is class 1."""
    return labels.astype(np.int64) if labels.dtype.kind == "f" and not (labels % 1).any() else labels
