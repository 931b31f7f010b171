"""The order of a streamed split's rows, and reading them in that order.

The rows that are in the sample come first. The others are cut into windows, each of which draws on row groups
from all over the source. An epoch takes the windows in turn, and shuffles the rows within each.
"""

import logging
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import DataInfo, Examples, Indices, Split, strata
from tithe.data.streaming.rows import StreamedRows, Window, renumbered, streamed
from tithe.seeding import stream

logger = logging.getLogger(__name__)

WINDOW_BYTES = 2**30
GOLDEN = (5**0.5 - 1) / 2  # row groups whose multiples of it are close lie evenly over the source
READS = (1, 2, 4, 8, 16, 32)  # of each row group in an epoch
CLASS_SKEW, PLACE_SKEW = 0.05, 0.15  # beyond a full shuffle's, by `_skew`
PLACES, MAX_STRATA = 4, 1024
FEWEST_SAMPLED = 20  # of a split, or else all its rows are used
SLOW_BATCHES = 10


def sampled(split: Split) -> Split:
    """Return the rows of a streamed split that are in its source's sample, or any other split whole."""
    if not (inputs := streamed(split.examples.inputs)):
        return split
    rows = split.rows[inputs.in_sample(split.rows)]
    return Split(split.examples, rows) if len(rows) >= FEWEST_SAMPLED else split


def without_reading(split: Split, info: DataInfo) -> tuple[Split, DataInfo]:
    """Return a streamed split with each row's hash for its inputs, which is enough to identify it."""
    if not (inputs := streamed(split.examples.inputs)):
        return split, info
    return Split(replace(split.examples, inputs=inputs.hashes[:, None]), split.rows), replace(
        info, columns=()
    )


def arranged(split: Split) -> tuple[Split, int]:
    """Put a streamed split's rows in reading order, and say about how often an epoch then reads a row group.

    Each row group's rows are spread over as few windows as will give each the classes, and the parts of the
    source, in about their overall shares. Where no number in READS does, the count is 0.
    """
    if not (inputs := streamed(split.examples.inputs)):
        return split, 1
    in_sample = inputs.in_sample(split.rows)
    rest, rng = split.rows[~in_sample], stream("windows")
    if (windows := _count_windows(inputs, len(rest))) > 1:
        kinds = strata(split.examples.labels[rest]) % MAX_STRATA, np.arange(len(rest)) * PLACES // len(rest)
        starts, delays = inputs.pieces(rest) * GOLDEN, rng.random(len(rest))
        limits = _skew(kinds, rng.permutation(len(rest)), windows) + np.array([CLASS_SKEW, PLACE_SKEW])
        for reads in READS:
            order = np.argsort((starts + delays * min((reads - 1) / windows, 1)) % 1, kind="stable")
            if is_mixed := reads > windows or (_skew(kinds, order, windows) <= limits).all():
                break
        rest, reads = rest[order], min(reads, windows) if is_mixed else 0
    else:
        reads = 1
    return Split(split.examples, np.concatenate([split.rows[in_sample], rest])), reads


def _count_windows(inputs: StreamedRows, rows: int) -> int:
    return min(math.ceil(rows * inputs.row_bytes / WINDOW_BYTES), rows)


def _skew(kinds: Sequence[Indices], order: Indices, windows: int) -> NDArray[np.float64]:
    """For each grouping, the mean share of a group's rows that must move for it to fill windows evenly."""
    window, skews = np.arange(len(order)) * windows // len(order), []
    for kind in kinds:
        counts = np.bincount(kind[order] * windows + window, minlength=(kind.max() + 1) * windows)
        counts = counts.reshape(-1, windows)[np.unique(kind)]
        skews.append(np.abs(counts / counts.sum(axis=1, keepdims=True) - 1 / windows).sum(axis=1).mean() / 2)
    return np.array(skews)


def streaming_notes(train: Split, reads: int) -> list[str]:
    """Tell the user what streaming means for the search, and what the order of their rows costs."""
    count, remedy = len(sampled(train).rows), "Shuffle the rows, or write smaller row groups"
    notes = [f"The source is streamed: subsets are drawn from a random {count} of its training rows"]
    if reads > 1:
        notes.append(f"To mix the rows well, an epoch reads each row group about {reads} times. {remedy}")
    elif not reads:
        notes.append(f"The rows are too sorted to mix well in {READS[-1]} readings an epoch. {remedy}")
    return notes


def with_sampled_categories(
    info: DataInfo, train: Split, examples: Sequence[Examples]
) -> tuple[DataInfo, list[Examples]]:
    """Leave out the categories that the sampled training rows lack, and number all inputs to match."""
    places = [place for place, column in enumerate(info.columns) if "categories" in column]
    seen = {place: np.zeros(len(info.columns[place]["categories"]), bool) for place in places}
    rows = sampled(train).rows
    for some in np.array_split(rows, 1 + len(rows) * len(info.columns) // 2**20) if places else ():
        values = train.examples.inputs[some]
        for place in places:
            seen[place][values[:, place].astype(np.int64)] = True
    columns, codes = list(info.columns), {}
    for place, kept in seen.items():
        if not kept.all():
            names = np.array(columns[place]["categories"], object)[kept].tolist()
            columns[place] = columns[place] | {"categories": names}
            codes[place] = np.append(np.where(kept, kept.cumsum() - 1, np.nan), np.nan)

    def matching(each: Examples) -> Examples:
        if inputs := streamed(each.inputs):
            inputs.codes = codes
        elif codes:
            return replace(each, inputs=renumbered(each.inputs.copy(), codes))
        return each

    return replace(info, columns=tuple(columns)), list(map(matching, examples))


class SplitStream:
    """Reads a streamed split's rows by position: one window while the one before it is trained on.

    Any order gives the right rows. One that takes the windows in turn reads the least.

    Attributes:
        sampled: How many of the first positions are in the sample.
    """

    def __init__(self, inputs: StreamedRows, rows: Indices) -> None:
        self._inputs, self._rows = inputs, rows
        self.sampled = int(np.append(inputs.in_sample(rows), False).argmin())
        count = max(_count_windows(inputs, len(rows) - self.sampled), 1)
        self._starts = self.sampled - np.arange(count) * (len(rows) - self.sampled) // -count
        self._whole: dict[int, _Ahead] = {}  # by process, since a DataLoader's workers are forks
        self._batches = self._slow_batches = 0

    def by_window(self, positions: Indices, order: Indices) -> Indices:
        """Change an order of these positions so that it takes the windows in turn."""
        return order[np.argsort(self._windows(positions)[order], kind="stable")]

    def blocks(self, positions: Indices, size: int) -> Iterator[NDArray[Any]]:
        """Yield the inputs at these positions, `size` rows at a time."""
        if len(positions) <= size:
            yield self._batch(positions)
            return
        # A window may have a few rows more, which top up the last batch.
        longest = max(WINDOW_BYTES * 9 // 8 // self._inputs.row_bytes, 1)
        turns = np.flatnonzero(
            np.diff(np.maximum.accumulate(self._windows(positions)), prepend=-1, append=-1)
        )
        cuts = np.concatenate([np.arange(start, stop, longest) for start, stop in pairwise(turns)])
        rows = self._rows[positions]
        with closing(_Ahead(self._inputs, np.split(rows, cuts[1:]))) as ahead:
            for first in range(0, len(rows), size):
                some = rows[first : first + size]
                yield ahead.take(some, np.searchsorted(cuts, first + np.arange(len(some)), "right") - 1)

    def _windows(self, positions: Indices) -> Indices:
        """The sample's is 0."""
        return np.searchsorted(self._starts, positions, "right")

    def _batch(self, positions: Indices) -> NDArray[Any]:
        """A DataLoader asks for one batch at a time, so whole windows are kept between its requests."""
        windows, rows = self._windows(positions), self._rows[positions]
        if not windows.any() or self._inputs.kept_rows == len(self._inputs):
            return self._inputs[rows]
        self._batches += 1
        if self._batches == 1 or np.ptp(windows) > 1:  # the first may be a look at a few rows
            self._slow_batches += 1
            if self._slow_batches == SLOW_BATCHES:
                logger.warning("each batch reads many row groups; shuffle a streamed split by trial.sampler")
            return self._inputs[rows]
        if os.getpid() not in self._whole:
            self._whole[os.getpid()] = _Ahead(self._inputs, np.split(self._rows, self._starts))
        return self._whole[os.getpid()].take(rows, windows)


class _Ahead:
    """Holds the window of one run of rows, and reads the next run's meanwhile."""

    def __init__(self, inputs: StreamedRows, runs: Sequence[Indices]) -> None:
        self._inputs, self._runs = inputs, runs
        self._open: dict[int, Window] = {}

    def take(self, rows: Indices, runs: Indices) -> NDArray[Any]:
        first, last = int(runs.min()), int(runs.max())
        if first == last:
            return self._window(first).take(rows)
        found = np.empty((len(rows), *self._inputs.shape[1:]), self._inputs.dtype)
        for run in np.unique(runs).tolist():
            found[runs == run] = self._window(run).take(rows[runs == run])
        return found

    def close(self, but: Sequence[int] = ()) -> None:
        for run in self._open.keys() - but:
            self._open.pop(run).close()

    def _window(self, run: int) -> Window:
        self.close(but=(run, run + 1))
        for each in range(run, min(run + 2, len(self._runs))):
            if each not in self._open:
                self._open[each] = Window(self._inputs, self._runs[each])
            self._open[run].wait()  # before the next begins, so that only one window's readers take memory
        return self._open[run]
