"""One split's shards as a table, whose passes read only the columns that they need, in parallel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from tithe.data.cells import Block, Cells
from tithe.data.profiles import Profile
from tithe.data.streaming.shards import RowGroup, Shards, in_parallel
from tithe.data.tables import Table

SAMPLED_GROUPS, SAMPLED_CELLS, FEWEST_SAMPLED_ROWS = 256, 2**20, 64


class ShardedTable(Table):
    """A table of row groups. A profile's sample is the first cells of row groups from all over it."""

    def __init__(self, shards: Shards, groups: Sequence[RowGroup]) -> None:
        super().__init__(
            lambda: (block for each in groups for block in shards.blocks(each, None)), keep=False
        )
        self._shards, self.groups = shards, groups

    @property
    def head(self) -> Block:
        """The first block."""
        assert self.first
        return self.first

    @property
    def readers(self) -> int:
        """How many row groups to read at once."""
        return self._shards.readers(self.groups, len(self.head.names))

    def spread(self, count: int) -> Sequence[RowGroup]:
        """Return up to so many row groups, evenly spaced."""
        return self.groups[:: math.ceil(len(self.groups) / count)]

    def visit(self, action: Callable[[Block], None], names: Callable[[], Sequence[str]]) -> None:
        def visit_group(group: RowGroup) -> None:
            for block in self._shards.blocks(group, needed) if (needed := names()) else ():
                action(block)

        list(in_parallel(visit_group, self.groups, self.readers))

    def survey(self, names: Sequence[str]) -> None:
        sampled = set(self.spread(SAMPLED_GROUPS))
        rows = max(FEWEST_SAMPLED_ROWS, SAMPLED_CELLS // (len(sampled) * len(names)))

        def profiles(group: RowGroup) -> dict[str, Profile]:
            (part := Table(partial(self._shards.blocks, group, names), keep=False)).survey(names)
            return {
                name: replace(each, sample=_first_cells(each.sample, rows * (group in sampled)))
                for name, each in part.profiles.items()
            }

        cells: dict[str, list[pa.Table]] = {name: [] for name in names}
        for found in in_parallel(profiles, self.groups, self.readers):
            for name, each in found.items():
                self.profiles[name] = self.profiles[name] + each if name in self.profiles else each
                if len(each.sample.array):
                    cells[name].append(pa.table({"cells": each.sample.array}))
        for name, parts in cells.items():
            if parts:
                joined = pa.concat_tables(parts, promote_options="permissive")["cells"]
                self.profiles[name].sample = Cells(joined.combine_chunks())


def _first_cells(cells: Cells, count: int) -> Cells:
    """A copy, since a slice would keep its whole block in memory."""
    filled = cells.array.drop_null()
    return Cells(filled.take(np.arange(min(count, len(filled)))))
