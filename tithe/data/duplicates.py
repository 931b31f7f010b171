"""Finding rows that are copies of earlier ones, so that no copy is held out while another is trained on."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import Indices
from tithe.seeding import stream

HASHED_VALUES = 2**18  # at a time, to stay in the processor's cache
FEW_ROWS, FEW_DISCRETE_ROWS, FEW_COLUMNS = 8, 64, 8  # so few different rows are bound to repeat
CHANCE_SHARE = 0.25  # of a row's repeats, that chance must explain
SAMPLED_VALUES = 2**22
PRIOR_ROWS = 30  # keeps the first rows from looking like common values


def row_hashes(rows: NDArray[Any]) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each row's bytes."""
    flat = rows.reshape(len(rows), -1).view(np.uint8)
    words = flat.view(next(each for each in ("u4", "u2", "u1") if flat.shape[1] % int(each[1]) == 0))
    blocks = np.array_split(words, max(1, words.size // HASHED_VALUES))
    # A round float has only high bits, of which the product would keep too few.
    return np.concatenate(
        [(block ^ (block >> 4 * words.itemsize)) @ _factors(words.shape[1]) for block in blocks]
    )


@cache
def _factors(count: int) -> NDArray[np.uint64]:
    return stream("row hashes").integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def first_occurrences(values: NDArray[Any]) -> Indices:
    """Return, for each value, the position at which it first occurs."""
    _, first, places = np.unique(values, return_index=True, return_inverse=True)
    return np.asarray(first[places])


def earlier_counts(values: NDArray[Any]) -> Indices:
    """Count, for each value, how often it has occurred before."""
    first = first_occurrences(values)
    order = np.argsort(first, kind="stable")
    counts = np.empty(len(values), np.int64)
    counts[order] = np.arange(len(values)) - np.searchsorted(first[order], first[order])
    return counts


def originals(hashes: NDArray[np.uint64], inputs: Sequence[NDArray[Any]]) -> Indices:
    """Return, for each row of the `inputs`, end to end, the row that it is a copy of, or else itself.

    A repeat that chance explains, among columns with few values, is a new observation and no copy. Each
    repeat is judged by the rows before it alone, so that appending rows changes nothing.
    """
    first, rows = first_occurrences(hashes), np.arange(len(hashes))
    repeats = np.flatnonzero(first != rows)
    if not len(repeats) or _has_few_rows(rows[first == rows], inputs):
        return rows
    if inputs[0].ndim > 2:
        return first
    seen = repeats + PRIOR_ROWS
    explained = seen / earlier_counts(first)[repeats]
    partitions = set()
    for column in range(inputs[0].shape[1]):
        counts = earlier_counts(np.concatenate([each[:, column] for each in inputs]))
        has_few_values = FEW_ROWS * np.count_nonzero(counts == 0) <= len(rows) - len(repeats)
        if has_few_values and hash(counts.tobytes()) in partitions:
            continue  # it says what another column does, as a town's code does
        partitions.add(hash(counts.tobytes()))
        explained *= counts[repeats] / seen
        if (explained < CHANCE_SHARE).all():
            return first
    natural = repeats[explained >= CHANCE_SHARE]
    first[natural] = natural
    return first


def originals_by_sample(hashes: NDArray[np.uint64], sample: NDArray[Any], sampled: Indices) -> Indices:
    """Return what `originals` does, for a table of which only the rows `sampled` are at hand.

    If chance explains most of those rows' repeats, no row is a copy. Otherwise every repeat is.
    """
    step = 1 + sample.size // SAMPLED_VALUES
    first, sample, sampled = first_occurrences(hashes), sample[::step], sampled[::step]
    repeats = np.bincount(first)[first[sampled]] - 1
    if not (repeated := repeats > 0).any():
        return first
    explained, partitions = len(hashes) / repeats[repeated], set()
    for column in sample.T:
        alike = first_occurrences(column)
        counts = np.bincount(alike)
        if hash(alike.tobytes()) not in partitions or FEW_ROWS * np.count_nonzero(counts) > len(sample):
            explained *= counts[alike[repeated]] / len(sample)
        partitions.add(hash(alike.tobytes()))
    return np.arange(len(hashes)) if np.median(explained) >= CHANCE_SHARE else first


def _has_few_rows(distinct: Indices, inputs: Sequence[NDArray[Any]]) -> bool:
    main = inputs[0]
    if len(distinct) > FEW_DISCRETE_ROWS or 2 * len(distinct) > len(main):
        return False
    if len(distinct) <= FEW_ROWS or main.ndim > 2:
        return len(distinct) <= FEW_ROWS
    values = np.nan_to_num(main[distinct[distinct < len(main)]])
    return bool(main.shape[1] <= FEW_COLUMNS or (values == np.rint(values)).all())
