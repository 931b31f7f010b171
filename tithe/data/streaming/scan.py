"""The one reading of a whole source. It keeps each row's label and hash, and decodes a random sample."""

import logging
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.cache import check_layout
from tithe.data.cells import Block
from tithe.data.dataset import Indices
from tithe.data.labels import class_numbers
from tithe.data.pictures import picture_layout
from tithe.data.readers import files, parquet, parquet_images, tables
from tithe.data.readers.table_labels import LabelReader, has_labels
from tithe.data.sources import Layout, Source
from tithe.data.streaming.index import FACTS, INDEX, SAMPLE, Index, Piece, places_of
from tithe.data.streaming.rows import SAMPLE_SHARE, write_rows
from tithe.data.streaming.shards import RowGroup, Shards, in_parallel
from tithe.data.streaming.table import ShardedTable
from tithe.errors import TitheError
from tithe.seeding import stream

logger = logging.getLogger(__name__)

SAMPLE_BYTES = 2**32  # decoded, of the training files; a quarter of that of validation files
FEWEST_SAMPLED = 10_000  # rows, if they fit in that
SIZED_GROUPS = 16  # whose first pictures decide the size of all


def scan(source: Source, shards: Shards, folder: Path) -> None:
    """Write a source's index, the facts of its rows and its sample into an empty folder."""
    logger.info("scanning %s", source.name)
    index, readers = _plan(source, shards)
    while (needed := _read_rows(source, shards, index, readers, folder)) != index.layout:
        index = replace(index, layout=needed)
    (folder / INDEX).write_text(index.to_json())


def _plan(source: Source, shards: Shards) -> tuple[Index, int]:
    """The index, whose layout is decided from the training files alone, and how many readers suit it."""
    splits = files.by_split(
        replace(source, name=str(shards.top)), [shards.top / each for each in shards.stamps]
    )
    found = {
        split: ShardedTable(shards, shards.row_groups([str(path.relative_to(shards.top)) for path in paths]))
        for split, paths in splits.items()
    }
    train, notes = found["train"], []
    label = tables.label_column(source, train.head)
    if "test" in found and not has_labels(found["test"], label):
        notes.append(f"{Path(found.pop('test').groups[0].shard).name} is left out: it has no labels")
    column, named = tables.find_split_column(source, train.head, label, [train])
    layout, more = _layout(source, shards, train, label, column)
    check_layout(source, layout)
    if column and len(found) == 1:
        pieces = _pieces_by_column(shards, train, column, named)
    else:
        column, pieces = None, [Piece(each, name, each.rows) for name in found for each in found[name].groups]
    sizes = {each.group.shard: shards.stamps[each.group.shard][0] for each in pieces}
    return Index(layout, pieces, column, sizes, notes + more), min(each.readers for each in found.values())


def _layout(
    source: Source, shards: Shards, train: ShardedTable, label: str, split_column: str | None
) -> tuple[Layout, list[str]]:
    images = bool(parquet.image_columns(train.head.schema))
    if source.like and source.like.label and images == (source.like.kind == "image"):
        return replace(source.like, label=source.like.label | {"name": label}), []
    names = [] if images else tables.candidates(source, train.head, [label, source.group, split_column])
    layout, notes = tables.table_layout(source, train.head, [train], [train], names, label)
    if not images:
        return layout, notes

    def first_pictures(group: RowGroup) -> list[tuple[str, bytes]]:
        return parquet_images.pictures(next(shards.blocks(group, (), images=True)))

    pictures = (each for group in train.spread(SIZED_GROUPS) for each in first_pictures(group))
    return tables.with_pictures(layout, picture_layout(source, pictures)), notes


def _pieces_by_column(shards: Shards, table: ShardedTable, column: str, splits: list[str]) -> list[Piece]:
    def count(group: RowGroup) -> Counter[str]:
        counts: Counter[str] = Counter()
        for block in shards.blocks(group, [column]):
            counts.update({each: len(places_of(block, column, each)) for each in splits})
        return counts

    counted = list(zip(table.groups, in_parallel(count, table.groups, table.readers), strict=True))
    return [Piece(group, split, rows[split]) for split in splits for group, rows in counted if rows[split]]


def _sample_rows(source: Source, index: Index) -> Indices:
    """Drawn row by row, so that the order of the shards does not matter."""
    row_bytes = math.prod(index.layout.shape) * np.dtype(index.layout.dtype).itemsize
    chosen = [np.arange(0)]
    for split, rows in index.parts.items():
        if "test" not in (split, source.role):
            room = SAMPLE_BYTES // (1 if (split, source.role) == ("train", "source") else 4) // row_bytes
            count = min(max(math.ceil(SAMPLE_SHARE * len(rows)), FEWEST_SAMPLED), len(rows), room)
            chosen.append(rows.start + np.sort(stream("sample", split).permutation(len(rows))[:count]))
    return np.concatenate(chosen)


def _read_rows(source: Source, shards: Shards, index: Index, readers: int, folder: Path) -> Layout:
    """Write the facts and the sample. Return the layout, which some pictures may have shown too narrow."""
    layout, sampled, rows = index.layout, _sample_rows(source, index), int(index.starts[-1])
    assert layout.label
    others = [layout.label["name"], *filter(None, [source.group, source.time])]
    kinds = {"labels": "i8" if layout.class_names else "f8", "inputs": "u8"}
    kinds |= ({"groups": "u8"} if source.group else {}) | ({"times": "f8"} if layout.time else {})
    facts = {key: np.empty(rows, kind) for key, kind in kinds.items()}
    depths = {(layout.shape[-1], layout.bits): source.name}

    def labels_of(block: Block, reader: LabelReader, places: Indices) -> NDArray[Any]:
        labels = reader.read(block)[places]
        return class_numbers(labels, layout.class_names, block.origin) if layout.class_names else labels

    def read_piece(piece: int) -> None:
        reader = None
        for each in index.blocks(shards, piece, others):
            block, places = each.block, each.places
            reader = reader or LabelReader(source, layout, block, index.encoder)
            facts["labels"][each.rows] = labels_of(block, reader, places)
            facts["inputs"][each.rows] = each.hashes(each.rows.start + np.arange(len(places)))
            if source.group:
                facts["groups"][each.rows] = tables.group_hashes(block, source.group)[places]
            if layout.time:
                facts["times"][each.rows] = tables.row_times(block, layout.time, index.encoder)[places]
            if layout.kind == "image":  # every header, so that a corrupt one is found now
                found = picture_layout(replace(source, resize=None, like=None), each.pictures)
                depths[found.shape[-1], found.bits] = block.origin
            first, last = np.searchsorted(sampled, [each.rows.start, each.rows.stop])
            if first < last:
                write_rows(sample, first, each.inputs(sampled[first:last]))

    with (folder / SAMPLE).open("wb") as sample:
        list(in_parallel(read_piece, range(len(index.pieces)), readers))
    np.savez(folder / FACTS, sampled=sampled, **facts)
    return _wide_enough(layout, depths) if layout.kind == "image" and not source.like else layout


def _wide_enough(layout: Layout, depths: dict[tuple[int, int], str]) -> Layout:
    """`depths` has a shard for each number of channels and bits that was found."""
    channels, bits = map(max, zip(*depths, strict=True))
    if bits == 32 and layout.bits != 32:
        raise TitheError(f"{depths[max(depths, key=lambda each: each[1])]} has float pixels among whole ones")
    dtype = "uint8" if bits == 8 else "float32"
    return replace(layout, shape=(*layout.shape[:2], channels), dtype=dtype, bits=bits)
