"""What a scan learns of a source, and how its rows are decoded by that."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tithe.data.cells import Block
from tithe.data.dataset import Indices, Rules
from tithe.data.duplicates import row_hashes
from tithe.data.pictures import decode
from tithe.data.readers.parquet_images import pictures
from tithe.data.readers.tables import Part, measured
from tithe.data.sources import Layout
from tithe.data.streaming.shards import RowGroup, Shards
from tithe.data.tables import Encoder

INDEX, FACTS, SAMPLE = "index.json", "rows.npz", "sample.bin"


class Piece(NamedTuple):
    """The rows of one split in one row group: all of them, unless a column gives each row's split."""

    group: RowGroup
    split: str
    rows: int


@dataclass(frozen=True)
class Index:
    """A source's layout and pieces. Its rows are numbered as the pieces lie, end to end."""

    layout: Layout
    pieces: Sequence[Piece]
    split_column: str | None
    sizes: dict[str, int]  # of each shard
    notes: list[str]

    @cached_property
    def starts(self) -> Indices:
        """Each piece's first row, and then the number of rows."""
        return np.cumsum([0, *(each.rows for each in self.pieces)])

    @property
    def parts(self) -> dict[str, range]:
        """The rows of each split."""
        parts: dict[str, range] = {}
        for piece, start in zip(self.pieces, self.starts.tolist(), strict=False):
            parts[piece.split] = range(parts.get(piece.split, [start])[0], start + piece.rows)
        return parts

    @cached_property
    def encoder(self) -> Encoder:
        """Reads the columns in their stored formats."""
        return Encoder(None, measured(self.layout), Rules.CURRENT)

    def to_json(self) -> str:
        """Return the index as text."""
        return json.dumps([vars(self.layout), self.pieces, self.split_column, self.sizes, self.notes])

    @staticmethod
    def from_json(text: str) -> "Index":
        """Read what `to_json` returned."""
        layout, pieces, *others = json.loads(text)
        pieces = [Piece(RowGroup(*group), split, rows) for group, split, rows in pieces]
        return Index(Layout.from_json(layout), pieces, *others)

    def origins(self, shards: Shards, rows: Indices) -> tuple[Indices, list[str]]:
        """Return each row's number in its shard, and the shard if there are several."""
        pieces = np.searchsorted(self.starts, rows, "right") - 1
        places = rows - self.starts[pieces]
        for piece in np.unique(pieces) if self.split_column else ():
            group, split, _ = self.pieces[piece]
            part = Part((), self.split_column, split)
            own = np.concatenate([part.rows(block) for block in shards.blocks(group, [str(part.column)])])
            places[pieces == piece] = np.flatnonzero(own)[places[pieces == piece]]
        groups = [self.pieces[piece].group for piece in pieces]
        numbers = places + np.array([each.first for each in groups], np.int64)
        return numbers, [each.shard if len(self.sizes) > 1 else "" for each in groups]

    def blocks(self, shards: Shards, piece: int, others: Sequence[str] = ()) -> Iterator["PieceBlock"]:
        """Yield a piece's blocks, with its inputs and these other columns."""
        (group, split, _), layout, first = self.pieces[piece], self.layout, int(self.starts[piece])
        names = [*(each["name"] for each in layout.columns), *others, *filter(None, [self.split_column])]
        for block in shards.blocks(group, names, images=layout.kind == "image"):
            places = places_of(block, self.split_column, split)
            if len(places):
                yield PieceBlock(self, block, places, first)
            first += len(places)


def places_of(block: Block, split_column: str | None, split: str) -> Indices:
    """Return the places of a split's rows in a block."""
    return np.arange(block.rows)[Part((), split_column, split).rows(block)]


class PieceBlock:
    """The rows at `places` of a block, which are the source's from row `first`.

    Attributes:
        pictures: Each row's place and encoded picture; none in a table.
    """

    def __init__(self, index: Index, block: Block, places: Indices, first: int) -> None:
        self.block, self.places, self.rows = block, places, slice(first, first + len(places))
        self._layout = layout = index.layout
        self.pictures = list(map(pictures(block).__getitem__, places)) if layout.kind == "image" else []
        self._table = index.encoder.inputs(block, layout.columns, layout.dtype)

    def hashes(self, rows: Indices) -> NDArray[np.uint64]:
        """Hash the inputs of some of these rows of the source. Pictures are hashed as they are stored."""
        if not self.pictures:
            return row_hashes(self.inputs(rows))
        digests = (hashlib.sha256(self.pictures[at][1]).digest()[:8] for at in rows - self.rows.start)
        return np.frombuffer(b"".join(digests), "<u8")

    def inputs(self, rows: Indices) -> NDArray[Any]:
        """Decode the inputs of some of these rows of the source."""
        if not self.pictures:
            return np.asarray(self._table[self.places[rows - self.rows.start]])
        chosen = map(self.pictures.__getitem__, rows - self.rows.start)
        return np.stack([decode(picture, self._layout, place, Rules.CURRENT) for place, picture in chosen])
