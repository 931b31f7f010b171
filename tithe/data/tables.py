"""CSV, TSV and Parquet tables. One pass finds what each column holds, and a second encodes the rows."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tithe.data.dataset import Column
from tithe.data.labels import MOST_EVIDENT_CLASSES, checked_label
from tithe.data.sheets import Block, folded, read_blocks
from tithe.data.sources import Chunk, Decoded, Layout, Source
from tithe.data.table_cells import (
    MOST_CATEGORIES,
    Profile,
    as_categories,
    as_numbers,
    as_text,
    decimal_marks,
    is_typed_number,
)
from tithe.errors import TitheError

logger = logging.getLogger(__name__)

USUAL_LABELS = ("label", "target", "class", "y")
ROW_NUMBERS = r"|id|index|unnamed: 0|__index_level_\d+__"  # in a sorted table they give the label away
MOST_UNIQUE_NAMES = 50
AMOUNT = r"\D{0,4}\d[\d.,' ]*\D{0,12}"  # with a currency or a unit
MOST_NAMED_AMOUNTS = 10


class Table:
    """One file's rows, with what each of the named columns holds."""

    def __init__(self, blocks: Callable[[], Iterable[Block]], names: Sequence[str]) -> None:
        self.blocks = blocks
        self.profiles: dict[str, Profile] = defaultdict(Profile)
        self.rows, separator, origin = 0, "", ""
        for block in blocks():
            self.rows, separator, origin = self.rows + len(block.rows), block.separator, block.origin
            for name in names:
                self.profiles[name].add(block, name)
        self._marks = decimal_marks(self.profiles, separator, origin.rpartition(",")[0])

    def inputs(self, block: Block, columns: Sequence[Column]) -> NDArray[np.float32]:
        """A category that the training data lacks is NaN, like a gap among numbers."""

        def encoded(column: Column) -> Any:
            if "categories" not in column:
                return as_numbers(block, column["name"], self._marks[column["name"]])
            codes = pc.index_in(
                as_categories(block, column["name"]), pa.array(column["categories"], pa.string())
            )
            return codes.to_numpy(zero_copy_only=False)

        return np.column_stack([encoded(column) for column in columns]).astype(np.float32)

    def labels(self, block: Block, name: str) -> list[Any]:
        profile, cells = self.profiles[name], block.column(name)
        many = len(profile.categories) > MOST_EVIDENT_CLASSES
        if is_typed_number(cells):
            values = (cells if pa.types.is_integer(cells.type) else cells.cast(pa.float64())).to_pylist()
        elif profile.numbers == profile.filled or (profile.numeric and many):
            numbers = as_numbers(block, name, self._marks[name]).tolist()
            values = [  # a float cannot hold every long code
                int(text) if text.isdecimal() and len(text) < 19 else number
                for text, number in zip(as_text(block, name).to_pylist(), numbers, strict=True)
            ]
        else:
            values = as_text(block, name).to_pylist()
        return [checked_label(value, block.place(index)) for index, value in enumerate(values)]


def read(source: Source, parts: dict[str, list[Path]]) -> Decoded:
    anchors = [source.label] if source.label else USUAL_LABELS
    first = next(read_blocks(parts["train"][0], anchors), None)
    if first is None:
        raise TitheError(f"{parts['train'][0]} has no rows")
    label = _label_column(first, anchors, parts["train"][0])
    like = source.like if source.like and source.like.kind == "table" else None
    names = [column["name"] for column in like.columns] if like else _features(first, label, source)
    tables = {
        part: [Table(partial(read_blocks, path, [label]), [*names, label]) for path in files]
        for part, files in parts.items()
    }
    columns = like.columns if like else tuple(_column(name, tables["train"], source) for name in names)

    def chunks(part: list[Table]) -> Iterator[Chunk]:
        for table in part:
            for block in table.blocks():
                yield table.inputs(block, columns), table.labels(block, label)

    layout = Layout("table", (len(columns),), "float32", columns)
    return Decoded(layout, {name: chunks(part) for name, part in tables.items()})


def _label_column(block: Block, anchors: Sequence[str], path: Path) -> str:
    found = [name for name in block.names if folded(name) in map(folded, anchors)]
    if len(found) != 1:
        raise TitheError(
            f"{path} has {len(found) or 'no'} columns named {' or '.join(anchors)}; "
            f"set data.label to one of {', '.join(block.names)[:500]}"
        )
    return found[0]


def _features(block: Block, label: str, source: Source) -> list[str]:
    for name in (*source.ignore, *source.categorical):
        block.column(name)
    left_out = set(map(folded, [label, *source.ignore]))
    names = []
    for place, name in enumerate(block.names):
        if not name and place and any(block.cells[place].to_pylist()):
            raise TitheError(f"{source.name}: column {place + 1} has values but no name")
        if re.fullmatch(ROW_NUMBERS, folded(name)) and folded(name) not in map(folded, source.categorical):
            logger.info("%s: the column %r numbers the rows, and is no input", source.name, name)
        elif folded(name) not in left_out:
            names.append(name)
    if not names:
        raise TitheError(f"{source.name} has no columns to learn from, beside {label}")
    return names


def _column(name: str, tables: list[Table], source: Source) -> Column:
    profiles = [table.profiles[name] for table in tables]
    declared = folded(name) in map(folded, source.categorical)
    if all(profile.numeric for profile in profiles) and not declared:
        return Column(name=name)
    categories = sorted(set().union(*(profile.categories for profile in profiles)))
    nearly_unique = len(categories) > max(MOST_UNIQUE_NAMES, sum(table.rows for table in tables) / 2)
    if len(categories) > MOST_CATEGORIES or (nearly_unique and not declared):
        raise TitheError(
            f"{source.name}: {name} has too many different values to be categories, "
            f"such as {categories[-1][:50]!r}. "
            "Write it as plain numbers, or list it in data.ignore"
        )
    amounts = [each for each in categories if re.fullmatch(AMOUNT, each)]
    if len(amounts) > max(MOST_NAMED_AMOUNTS, len(categories) / 2) and not declared:
        raise TitheError(
            f"{source.name}: {name} seems to hold amounts, such as {amounts[0]!r}. "
            "Write it as plain numbers, or list it in data.categorical"
        )
    return Column(name=name, categories=categories)
