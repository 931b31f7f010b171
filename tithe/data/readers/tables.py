"""A source made of tables, whose inputs are their columns or, in Parquet files, their images."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tithe.data import legacy
from tithe.data.cells import Block, folded, listed
from tithe.data.dataset import Column, Rules
from tithe.data.readers import parquet, parquet_images
from tithe.data.readers.files import name_within
from tithe.data.readers.header import Wanted
from tithe.data.readers.table_files import open_tables
from tithe.data.readers.table_labels import LabelReader, check_rows, has_labels, settle_label
from tithe.data.readers.text_column import TextColumn
from tithe.data.schema import Schema, distinct_values
from tithe.data.sources import Chunk, Decoded, Layout, Source
from tithe.data.split_names import SPLITS, split_in, words_of
from tithe.data.tables import Encoder, Table
from tithe.errors import TitheError

USUAL_LABELS = ("label", "target", "class", "y")
SPLIT_COLUMN_WORDS = {"split", "set", "subset", "partition", "usage", "dataset"}
SPLIT_FLAG = r"i[sn][ _-]?(train|training|test|val|validation|holdout)([ _-]?set)?"
MAX_SPLIT_NAMES = 6


def read(source: Source, files: dict[str, list[Path]]) -> Decoded:
    """Decode each split's table files by one schema."""
    first, notes = files["train"][0], []
    wanted = Wanted(
        [source.label] if source.label else USUAL_LABELS, [source.columns] if source.columns else []
    )
    tables = open_tables(files["train"], wanted)
    head = _first_block(first, tables[first])
    images, label = bool(parquet.image_columns(head.schema)), label_column(source, head)
    for split in list(files)[1:]:
        # By any of its names, since a competition's test file has no label.
        held_out = open_tables(files[split], replace(wanted, names=[name for name in head.names if name]))
        if split == "test" and not any(has_labels(table, label) for table in held_out.values()):
            notes.append(f"{files.pop(split)[0].name} is left out: it has no labels")
        else:
            tables |= held_out
    for path, table in tables.items():
        _first_block(path, table)
        if source.rules != Rules.LEGACY:
            check_rows(table, label)
    training = [tables[path] for path in files["train"]]
    parts = {split: Part(paths) for split, paths in files.items()}
    split_column, splits = find_split_column(source, head, label, training)
    if splits and len(files) == 1:
        parts = {split: Part(files["train"], split_column, split) for split in splits}
    text = TextColumn(source, head, label) if source.text and not images else None
    layout = source.like if source.like and source.like.label else None
    if layout is None or images != (layout.kind == "image"):
        names = [] if images else candidates(source, head, [label, source.group, split_column])
        layout, more = table_layout(
            source, head, list(tables.values()), training, [] if text else names, label
        )
        notes += text.notes(names) if text else more
        if images:
            pictures = parquet_images.layout(source, list(tables))
            layout = with_pictures(layout, pictures)
    else:
        assert layout.label
        layout = replace(layout, label=layout.label | {"name": label})
        for table in tables.values():
            table.survey([column["name"] for column in measured(layout)])
    if text:
        layout = text.layout(layout, tables.values())
    return Decoded(
        layout, {name: _chunks(source, layout, tables, part, text) for name, part in parts.items()}, notes
    )


@dataclass(frozen=True)
class Part:
    """A split's rows: all those of some files, or those that a column names for it."""

    files: Sequence[Path]
    column: str | None = None
    split: str = ""

    def rows(self, block: Block) -> NDArray[np.bool_] | slice:
        """Return which of a block's rows are the split's."""
        if not self.column:
            return slice(None)
        names, places = block.column(self.column).distinct
        return np.array([split_in(name) == self.split for name in names.to_pylist()])[places]


def _first_block(path: Path, table: Table) -> Block:
    if table.first is None:
        raise TitheError(f"{path} has no rows")
    return table.first


def label_column(source: Source, block: Block) -> str:
    """Return the name of the label's column."""
    if parquet.image_columns(block.schema):
        return parquet_images.label_column(block, source.label)
    wanted = [source.label] if source.label else USUAL_LABELS
    found = [name for name in block.names if folded(name) in set(map(folded, wanted))]
    if len(found) != 1:
        raise TitheError(
            f"{block.origin} has {len(found) or 'no'} columns named {' or '.join(wanted)}; "
            f"set data.label to one of {listed(block.names)}"
        )
    return found[0]


def find_split_column(
    source: Source, head: Block, label: str, tables: Sequence[Table]
) -> tuple[str | None, list[str]]:
    """Return the main source's column whose values are the names of splits, if any, and those splits."""
    if source.like or source.rules == Rules.LEGACY:
        return None, []
    claimed = set(map(folded, [label, *source.ignore, *source.categorical, ""]))
    for name in head.names:
        if folded(name) not in claimed and re.fullmatch(SPLIT_FLAG, folded(name)):
            raise TitheError(
                f"{source.name}: {name} seems to give each row's split. Write train or test in it and "
                "rename it to split, or list it in data.categorical or data.ignore"
            )
    names = [
        name for at, name in enumerate(head.names) if folded(name) not in claimed and head.at(at).is_text
    ]
    names = [
        name
        for name in names
        if split_in(head.column(name).text(0)) or SPLIT_COLUMN_WORDS & set(words_of(name))
    ]
    for name, values in distinct_values(tables, names, lambda cells: cells.written, MAX_SPLIT_NAMES).items():
        splits = set(map(split_in, values))
        if "train" in splits and len(splits - {None}) > 1 and len(values) <= MAX_SPLIT_NAMES:
            if None in splits:
                raise TitheError(
                    f"{source.name}: {name} seems to give each row's split, but also holds "
                    f"{min(each for each in values if not split_in(each))!r}. "
                    "Mend it, or list the column in data.categorical or data.ignore"
                )
            return name, [split for split in SPLITS if split in splits]
    return None, []


def candidates(source: Source, head: Block, others: Sequence[str | None]) -> list[str]:
    """Return the columns that may be inputs."""
    for name in (*source.ignore, *source.categorical, *source.numeric):
        head.position(name)
    for position, name in enumerate(head.names):
        if not name and position and any(head.at(position).distinct[0].to_pylist()):
            raise TitheError(f"{source.name}: column {position + 1} has values but no name")
    left_out = set(map(folded, filter(None, [*others, *source.ignore])))
    return [name for name in head.names if name and folded(name) not in left_out]


def table_layout(
    source: Source,
    head: Block,
    tables: Sequence[Table],
    training: Sequence[Table],
    names: Sequence[str],
    label: str,
) -> tuple[Layout, list[str]]:
    """Return the schema of the main source, and a note on each column that is no input."""
    for table in tables:
        table.survey([*names, label, *filter(None, [source.time])])
    if source.rules == Rules.LEGACY:
        columns = legacy.columns(names, source.categorical, training)
        return Layout("table", (len(columns),), "float32", columns, label=legacy.target(label, training)), []
    schema = Schema(source, tables)
    target, classes = settle_label(source, schema, label, head, training)
    inputs = schema.inputs(names, training)
    notes = [f"The column {name} is left out: {reason}" for name, reason in inputs.left_out.items()]
    if not inputs.columns and not source.text and not parquet.image_columns(head.schema):
        raise TitheError(
            ". ".join([f"{source.name} has no columns to learn from, beside {label}", *notes[:5]])
        )
    time = schema.measure(source.time) if source.time else None
    shape = (len(inputs.columns),)
    layout = Layout(
        "table", shape, inputs.dtype, inputs.columns, label=target, time=time, class_names=classes
    )
    spelled = {str(name).lower() for name in classes} == {"false", "true"}
    return replace(layout, booleans=spelled and schema.profiles[label].sample.are_booleans), notes


def with_pictures(layout: Layout, pictures: Layout) -> Layout:
    """Return a table's layout with pictures for its inputs."""
    return replace(layout, kind="image", shape=pictures.shape, dtype=pictures.dtype, bits=pictures.bits)


def measured(layout: Layout) -> list[Column]:
    """Return the layout's columns of numbers and dates."""
    return [
        each for each in (*layout.columns, layout.label, layout.time) if each and "categories" not in each
    ]


def _chunks(
    source: Source, layout: Layout, tables: dict[Path, Table], part: Part, text: TextColumn | None
) -> Iterator[Chunk]:
    for path in part.files:
        encoder = Encoder(tables[path], measured(layout), source.rules)
        labels = LabelReader(source, layout, _first_block(path, tables[path]), encoder)
        name, last = str(path.relative_to(source.name)) if len(tables) > 1 else "", 0
        for block in parquet_images.blocks(path) if layout.kind == "image" else tables[path].blocks():
            rows, last = part.rows(block), last + block.rows
            groups = group_hashes(block, source.group)[rows] if source.group else None
            times = row_times(block, layout.time, encoder)[rows] if layout.time else None
            if not len(found := labels.read(block)[rows]):
                continue
            if layout.kind == "image":
                inputs = parquet_images.pixels(block, rows, layout, source.rules)
            elif text:
                inputs = text.inputs(block, layout)[rows]
            else:
                inputs = encoder.inputs(block, layout.columns, layout.dtype)[rows]
            places = np.arange(last - block.rows, last)[rows]
            yield Chunk(inputs, found, [name_within(source, path)], None, groups, times, [name], places)


def group_hashes(block: Block, name: str) -> NDArray[np.uint64]:
    """Return a hash of each row's `data.group`."""
    cells = block.column(name)
    names, places = cells.written.to_numpy(zero_copy_only=False), cells.distinct[1]
    if (gaps := (names == "")[places]).any():
        raise TitheError(
            f"{block.place(int(gaps.argmax()))}: {name} is empty, and data.group needs it in every row"
        )
    hashes: NDArray[np.uint64] = pd.util.hash_array(cells.folded.to_numpy(zero_copy_only=False))
    return hashes[places]


def row_times(block: Block, column: Column, encoder: Encoder) -> NDArray[np.float64]:
    """Return each row's `data.time`."""
    remedy = "data.time needs a date or a number in every row"
    times = encoder.numbers(block, column, remedy)
    if (gaps := np.isnan(times)).any():
        raise TitheError(f"{block.place(int(gaps.argmax()))}: {column['name']} is empty, and {remedy}")
    return times
