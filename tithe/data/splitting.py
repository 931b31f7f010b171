"""Deciding which split each row goes to."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import Indices, Labels, stratified_split
from tithe.data.duplicates import earlier_counts, first_occurrences
from tithe.errors import TitheError
from tithe.seeding import derive_seed, stream

TEST_SHARE = 0.2
LARGEST_HELD_OUT_ROWS = (
    20  # or a test split's worth; more copies of one row, or a larger group, are trained on
)


class Role(IntEnum):
    """A row's split. Of rows that may not be in different ones, those with the highest role stay."""

    UNUSED = 0
    TRAIN = 1
    GUIDE = 2
    VALIDATION = 3
    TEST = 4


STEPS = {Role.TEST: (5**0.5 - 1) / 2, Role.VALIDATION: 2**0.5 - 1, Role.GUIDE: 3**0.5 - 1}


@dataclass(frozen=True)
class ProportionalDraw:
    """Draws a share of each class, or band of the target, from a source that never grows."""

    labels: Labels
    rng: np.random.Generator

    def __call__(self, rows: Indices, share: float, role: Role) -> Indices:
        count = {Role.TEST: max(1, len(rows) // 5), Role.GUIDE: len(rows) // 2}.get(
            role, round(share * len(rows))
        )
        return rows[
            stratified_split(self.labels[rows], count, stream("test") if role == Role.TEST else self.rng)[0]
        ]


@dataclass(frozen=True)
class StableDraw:
    """Draws rows so that those added later, at a file's end or in new files, change nothing for the rest.

    The rows of one class in one file are sampled systematically, from a random start and by an
    irrational step, which keeps every share even however many rows there are.
    """

    units: Indices  # for each row, the first of the rows that must stay with it
    strata: NDArray[np.uint64]  # a hash of each row's file and class
    numbers: Indices | None  # each row's place in its stratum, if that is not its order
    seed: int

    def __call__(self, rows: Indices, share: float, role: Role) -> Indices:
        if not len(rows):
            return rows
        _, first, places = np.unique(self.units[rows], return_index=True, return_inverse=True)
        strata = self.strata[rows[first]]
        starts = _uniform(
            strata ^ np.uint64(derive_seed("test" if role == Role.TEST else self.seed, role.name))
        )
        numbers = earlier_counts(strata) if self.numbers is None else self.numbers[rows[first]]
        points = (starts + numbers * STEPS[role]) % 1
        points += self._sizes[self.units[rows[first]]] > max(
            LARGEST_HELD_OUT_ROWS, TEST_SHARE * len(self.units)
        )
        count = _bounded(int((points < share).sum()), len(points), role)
        return rows.compress(points[places] <= np.partition(points, count - 1)[count - 1])

    @cached_property
    def _sizes(self) -> Indices:
        return np.bincount(self.units)


@dataclass(frozen=True)
class ChronologicalDraw:
    """Draws the latest rows, or for the guide the earliest. Rows of one time stay together."""

    times: NDArray[np.float64]

    def __call__(self, rows: Indices, share: float, role: Role) -> Indices:
        times = self.times[rows] * (1 if role == Role.GUIDE else -1)
        _, places, counts = np.unique(times, return_inverse=True, return_counts=True)
        nearest = int(np.abs(np.cumsum(counts) - share * len(rows)).argmin()) + 1
        return rows[places < _bounded(nearest, len(counts), role)]


Draw = ProportionalDraw | StableDraw | ChronologicalDraw


def _bounded(count: int, available: int, role: Role) -> int:
    """Take enough for this split, and leave enough for those that are still to be drawn."""
    taken, left = {Role.TEST: (1, 3), Role.VALIDATION: (2, 1), Role.GUIDE: (1, 1)}[role]
    return min(max(min(count, available - left), taken), available)


def _uniform(hashes: NDArray[np.uint64]) -> NDArray[np.float64]:
    """Well-mixed numbers from 0 to 1, by SplitMix64's finaliser."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray((hashes >> np.uint64(11)) / 2**53)


def assign(given: NDArray[Any], held_out_share: float, draw: Draw) -> NDArray[Any]:
    """Give each row a role. Test and held-out rows are drawn from training, unless `given` has some."""
    roles = given.copy()
    if not (roles == Role.TEST).any():
        roles[draw(np.flatnonzero(roles == Role.TRAIN), TEST_SHARE, Role.TEST)] = Role.TEST
    if not (roles == Role.VALIDATION).any():
        rows = np.flatnonzero(roles == Role.TRAIN)
        if not 2 <= (count := round(held_out_share * len(rows))) <= len(rows) - 2:
            raise TitheError(
                f"data.validation: {held_out_share} holds out {count} of {len(rows)} rows; "
                "at least 2 must be held out and at least 2 left to train on"
            )
        roles[draw(rows, held_out_share, Role.VALIDATION)] = Role.VALIDATION
    roles[draw(np.flatnonzero(roles == Role.VALIDATION), 0.5, Role.GUIDE)] = Role.GUIDE
    return roles


def train_every_class(
    roles: NDArray[Any], drawn_from: NDArray[np.bool_], labels: Labels, units: Indices
) -> None:
    """Give a row back to training for each class that the draws took whole."""
    lacking = np.flatnonzero(drawn_from & ~np.isin(labels, labels[roles == Role.TRAIN]))
    returned = drawn_from & np.isin(units, units[lacking[np.unique(first_occurrences(labels[lacking]))]])
    if set(roles[~returned]) >= set(roles[returned]):
        roles[returned] = Role.TRAIN


def separate(roles: NDArray[Any], units: Indices) -> int:
    """Leave out the rows whose unit is also in a split of a higher role, and count them."""
    highest = np.zeros(len(roles), roles.dtype)
    np.maximum.at(highest, units, roles)
    shared = (roles != Role.UNUSED) & (roles < highest[units])
    roles[shared] = Role.UNUSED
    return int(shared.sum())
