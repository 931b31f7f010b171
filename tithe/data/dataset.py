"""Decoded rows, their four splits, and what a model is told of them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from tithe.data.task_names import Task

Indices = NDArray[np.int64]
Labels = NDArray[Any]  # class numbers, a regression's targets, or a tensor for each row
Origins = Callable[[Indices], tuple[Indices, list[str]]]  # of rows: each one's number in its file, and that
Kind = Literal["image", "table", "tensor", "text", "structured"]  # the last is dicts or tuples

IGNORED = -100  # the label of a pixel or token that has none
TARGET_BANDS = 10
RARE_RATIO = 0.2  # of the largest class's rows


class Rules(IntEnum):
    """How a source is read and split. A study and its model keep the rules that they began with."""

    LEGACY = 1  # up to release 0.4
    CURRENT = 2


def _by_number(rows: Indices) -> tuple[Indices, list[str]]:
    return rows, [""] * len(rows)


@dataclass(frozen=True)
class Examples:
    """Inputs and their labels. Images are (rows, height, width, channels); categories are numbers."""

    inputs: NDArray[Any]
    labels: Labels
    # Reads rows again from their Dataset, under a seed. Structured `inputs` are only hashes.
    read: Callable[[Indices, int], tuple[Any, Labels]] | None = None
    varies: bool = False  # whether that gives something else each time
    origins: Origins = _by_number


@dataclass(frozen=True)
class Split:
    """Some rows of a set of examples. Splits share the inputs instead of copying them."""

    examples: Examples
    rows: Indices

    @property
    def labels(self) -> Labels:
        """The labels of its rows."""
        return self.examples.labels[self.rows]


class Column(TypedDict):
    """A table's column: categories if it has them, or else numbers or dates. Fitting adds the scaling."""

    name: str
    categories: NotRequired[list[str]]
    format: NotRequired[str]  # the decimal mark of numbers, or the order of dates
    assumed: NotRequired[bool]  # no cell proved that mark
    unit: NotRequired[str]  # that its numbers are written with, such as $ or %
    periods: NotRequired[list[float]]  # of a time's cycles, each of which is two further inputs
    mean: NotRequired[float]
    std: NotRequired[float]
    limit: NotRequired[float]  # in deviations; what lies further out is drawn in
    knots: NotRequired[list[float]]  # standardised values that cut its range into pieces, for embeddings
    flagged: NotRequired[bool]  # it has gaps, so a further input says where


@dataclass(frozen=True)
class DataInfo:
    """What a model builder is told, and all that is needed to prepare raw inputs. See docs/your-model.md."""

    shape: tuple[int, ...]  # of one prepared input; channels first for an image
    classes: int  # 1 for a regression; the labels or values of a row that has several
    mean: tuple[float, ...] = ()  # of each channel of an image
    std: tuple[float, ...] = ()
    kind: Kind = "image"
    task: Task = "classification"
    dtype: str = "uint8"  # of raw inputs
    class_names: tuple[Any, ...] = ()
    columns: tuple[Column, ...] = ()
    tokens: int = 0  # one more than the largest of whole-number inputs
    target_mean: float | tuple[float, ...] = 0.0  # of each value, if the targets are vectors
    target_std: float | tuple[float, ...] = 1.0
    headers: tuple[
        list[str], ...
    ] = ()  # for a file without one: the source's columns, with and without its label
    bits: int = 8  # of a channel in the source's images; 32 for floats
    black: float = 0.0  # the darkest raw pixel, which augmentation fills with
    rules: Rules = Rules.LEGACY  # a description from before they were recorded has none
    positive: int = 1  # the number of the class, of two, that F1 and a threshold are about
    target_shape: tuple[int, ...] = ()  # of one row's; the largest, if they differ
    next_token: bool = False  # the labels repeat the input's ids, and each position predicts the next
    keys: tuple[str, ...] = ()  # of the inputs, if they are a dict
    target_key: str | None = None  # of the target, if the items are dicts
    text: str | None = None  # the column
    tokenizer: str | None = None
    padding: int = 0  # the id that texts are padded with

    @property
    def outputs(self) -> int:
        """How many values a model must return for each row."""
        return self.classes

    @property
    def is_padded(self) -> bool:
        """Whether the model gets several inputs, which are padded batch by batch."""
        return self.kind in ("text", "structured")


@dataclass(frozen=True)
class Splits:
    """A study's four splits, and their description."""

    train: Split
    guide: Split  # selectors may look at it
    validation: Split  # ranks trials; nothing is fitted to it
    test: Split  # read only to report on the chosen model
    info: DataInfo
    fingerprint: str = ""  # differs if the source's content does
    notes: tuple[str, ...] = ()  # what was left out, for the user
    guide_is_spare: bool = False  # it was drawn from the training rows, and not held out by the user


def needs_float64(low: float, high: float) -> bool:
    """Return whether float32 would blur numbers in this range, as it does Unix times."""
    size = max(abs(low), abs(high))
    return bool(low < high and size > min(2**24, 2**12 * (high - low)))


def row_labels(labels: Labels) -> Labels:
    """Return one label for each row, to draw rows by. Rows whose targets are tensors count as one class."""
    return labels if labels.ndim == 1 else np.zeros(len(labels), np.int64)


def strata(labels: Labels) -> Indices:
    """Return each row's stratum: its class, or its target's band of ranks."""
    if labels.dtype.kind != "f":
        return labels
    ranks = np.argsort(np.argsort(labels, kind="stable"))
    return np.asarray(ranks * TARGET_BANDS // len(labels), np.int64)


def apportion(total: int, sizes: Indices) -> Indices:
    """Divide `total` into whole shares, in proportion to `sizes`. None exceeds its size."""
    shares, remainders = np.divmod(sizes * total, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: total - shares.sum()]] += 1
    return np.asarray(shares, dtype=np.int64)


def stratified_split(labels: Labels, count: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """Return positions of `count` rows with the strata in proportion, and of the other rows."""
    labels = strata(labels)
    sizes = np.bincount(labels)
    shuffled = rng.permutation(len(labels))
    by_class = np.split(shuffled[np.argsort(labels[shuffled], kind="stable")], np.cumsum(sizes)[:-1])
    taken = np.zeros(len(labels), dtype=bool)
    for rows, share in zip(by_class, apportion(count, sizes), strict=True):
        taken[rows[:share]] = True
    return np.flatnonzero(taken), np.flatnonzero(~taken)
