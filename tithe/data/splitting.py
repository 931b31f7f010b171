"""Dealing rows into the four splits."""

from dataclasses import replace

import numpy as np

from tithe.data.dataset import DataInfo, Examples, Split, Splits, stratified_split
from tithe.data.statistics import fitted
from tithe.errors import TitheError
from tithe.seeding import stream


def whole(examples: Examples) -> Split:
    return Split(examples, np.arange(len(examples.labels)))


def split_off_test(rows: Split) -> tuple[Split, Split]:
    """For data with no test split of its own. Every study gets the same fifth."""
    test, fitting = stratified_split(rows.labels, max(1, len(rows.rows) // 5), stream("test"))
    return Split(rows.examples, rows.rows[fitting]), Split(rows.examples, rows.rows[test])


def split_four_ways(
    fitting: Split, test: Split, held_out: float | Split, seed: int, info: DataInfo
) -> Splits:
    """`held_out` is a share of the fitting rows, or rows of its own. `info` gets its statistics here."""
    rng, train = stream(seed, "splits"), fitting
    if not isinstance(held_out, Split):
        total = len(fitting.rows)
        count = round(held_out * total)
        if not 2 <= count <= total - 2:
            raise TitheError(
                f"data.validation: {held_out} holds out {count} of {total} rows; "
                "at least 2 must be held out and at least 2 left to train on"
            )
        held_out, train = (
            Split(fitting.examples, fitting.rows[part])
            for part in stratified_split(fitting.labels, count, rng)
        )
    if min(len(train.rows), len(held_out.rows)) < 2:
        raise TitheError("the training and validation data need at least 2 rows each")
    if len(np.unique(fitting.labels)) < 2:
        same = "are all of one class" if info.task == "classification" else "all have the same target"
        raise TitheError(f"the training rows {same}")
    guide, validation = (
        Split(held_out.examples, held_out.rows[part])
        for part in stratified_split(held_out.labels, len(held_out.rows) // 2, rng)
    )
    if info.tokens == 0 and info.kind == "tensor" and info.dtype == "int64":
        # A model must have room for the ids of every split. Nothing is learned from their range.
        largest = max(int(split.examples.inputs.max()) for split in (train, held_out, test))
        info = replace(info, tokens=largest + 1)
    return Splits(train, guide, validation, test, fitted(info, train, rng))


def make_splits(fitting: Examples, test: Examples, held_out_share: float, seed: int) -> Splits:
    """For images in memory, with class numbers from 0."""
    _, height, width, channels = fitting.inputs.shape
    classes = int(max(fitting.labels.max(), test.labels.max())) + 1
    info = DataInfo((channels, height, width), classes, class_names=tuple(range(classes)))
    return split_four_ways(whole(fitting), whole(test), held_out_share, seed, info)
