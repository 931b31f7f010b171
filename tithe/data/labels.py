"""Labels as sources have them, and as training needs them."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import Labels
from tithe.data.task_names import Task
from tithe.errors import TitheError

MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "?", "<na>")
MAX_CLASSES = 100_000
MAX_EVIDENT_CLASSES = 20  # more whole numbers than this in a table may as well be amounts
OUTLYING_RATIO, OUTLYING_SHARE = 1000, 0.05
FEWEST_USUAL_TARGETS = 10  # different ones, to show what the usual scale is
# Each pair's negative name, and then its positive one.
OPPOSITES = "0 1, -1 1, false true, f t, no yes, n y, negative positive, neg pos"


def checked_label(label: Any, place: str) -> Any:
    """Check a label from an array or a Dataset. Those have NaN and None for gaps, so NA is a name."""
    if isinstance(label, str) and (label == "NA" or label.strip().lower() not in MISSING_WORDS):
        return label.strip()
    if isinstance(label, int | float) and math.isfinite(label):
        return label
    if label is None or isinstance(label, str | float):
        raise TitheError(f"{place}: the label is missing or not finite ({label!r})")
    raise TitheError(f"{place}: a label must be one number or one name, not a {type(label).__name__}")


def infer_task(labels: NDArray[Any], from_table: bool) -> Task:
    """Tell the task from the labels, or raise if they suit either."""
    if labels.dtype.kind in "Ub":
        return "classification"
    if (labels % 1).any():
        return "regression"
    distinct = len(np.unique(labels))
    if distinct > MAX_EVIDENT_CLASSES and (from_table or distinct > len(labels) / 2):
        raise unclear_task(distinct)
    return "classification"


def unclear_task(distinct: int) -> TitheError:
    """Return the error for whole numbers that may be classes or amounts."""
    return TitheError(
        f"the labels are {distinct} different whole numbers, which may be classes or amounts. "
        "Set data.task to classification or regression"
    )


def as_targets(labels: NDArray[Any], name: str) -> Labels:
    """Convert labels to a regression's targets, refusing text."""
    if labels.dtype.kind == "U":
        raise TitheError(
            f"{name}: a regression needs numbers for labels, not text such as {str(labels[0])!r}"
        )
    return labels.astype(np.float64)


def check_targets(targets: Labels, name: str) -> None:
    """Refuse a few targets that lie far beyond all the others. Squared error would see nothing else."""
    distances = np.abs(targets - np.median(targets))
    sizes = np.unique(distances[distances > 0])
    for place in np.flatnonzero(sizes[1:] > OUTLYING_RATIO * sizes[:-1]):
        far = distances > sizes[place]
        if place >= FEWEST_USUAL_TARGETS and far.mean() <= OUTLYING_SHARE:
            raise TitheError(
                f"{name}: {far.sum()} of the targets, such as {targets[far][0]:.12g}, lie over "
                f"{OUTLYING_RATIO} times further out than all the rest. If they stand for gaps, remove those "
                "rows; if they are real, predict the target's logarithm"
            )


def names_as_written(labels: Collection[str], name: str) -> tuple[Any, ...]:
    """Return a table's classes, as numbers only if that changes how none is written, but for .0."""
    if all(re.fullmatch(r"(0|-?[1-9]\d{0,17})(\.0+)?", each) for each in labels):
        numbers: set[Any] = {int(each.partition(".")[0]) for each in labels}
    else:
        numbers = {
            float(each) for each in labels if re.fullmatch(r"-?\d+\.\d+", each) and str(float(each)) == each
        }
    return class_names(np.array(list(numbers if len(numbers) == len(labels) else labels)), name)


def class_names(labels: NDArray[Any], name: str) -> tuple[Any, ...]:
    """Return the classes in order, refusing too many, and names that differ only in case."""
    names = _whole(np.unique(labels)).tolist()
    if len(names) > MAX_CLASSES:
        raise TitheError(f"{name} has more classes than the limit of {MAX_CLASSES}")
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
    """Number each label's class: the one written so or else but for case, a last .0 or a full stop."""
    exact = {str(each): number for number, each in enumerate(names)}
    loose: dict[str, int | None] = {}
    for each, place in exact.items():
        loose[_loosely(each)] = None if _loosely(each) in loose else place
    distinct, places = np.unique(labels, return_inverse=True)
    found = []
    for each in map(str, _whole(distinct).tolist()):
        if (number := exact.get(each, loose.get(_loosely(each)))) is None:
            raise TitheError(f"{name} has the label {each!r}, which the training data lacks")
        found.append(number)
    return np.array(found, np.int64)[places]


def positive_class(names: Sequence[Any], labels: Labels) -> int:
    """Return the number of the positive one of two classes: the one whose name says so, or the rarer."""
    spelled = [_loosely(str(name)) for name in names]
    for pair in map(str.split, OPPOSITES.split(",")):
        if set(pair) == set(spelled):
            return spelled.index(pair[1])
    return int(2 * labels.sum() <= len(labels))


def _loosely(label: str) -> str:
    return re.sub(r"(?<=\d)\.0+$|\.$", "", label.casefold())


def _whole(labels: NDArray[Any]) -> NDArray[Any]:
    """Class 1.0 is class 1."""
    return labels.astype(np.int64) if labels.dtype.kind == "f" and not (labels % 1).any() else labels
