"""A table's label column: what it holds, each row's label, and rows that are not examples."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tithe.data import legacy
from tithe.data.cells import Block, folded
from tithe.data.dataset import Column, Rules
from tithe.data.labels import MAX_CLASSES, MAX_EVIDENT_CLASSES, MISSING_WORDS, names_as_written
from tithe.data.readers import parquet
from tithe.data.schema import Schema, distinct_values
from tithe.data.sources import Layout, Source
from tithe.data.tables import Encoder, Table
from tithe.errors import TitheError

TOTALS = r"(?i)\s*((grand |sub-?)?totals?|sum|summe|gesamt|average|mean)\b"
REMEDY = "Mend it or, if the labels are names, set data.task to classification"


def has_labels(table: Table, label: str) -> bool:
    """Return whether the table has the label's column, with more in it than gaps or Hugging Face's -1."""
    if table.first is None or not table.first.has(label):
        return table.first is None
    values = distinct_values([table], [label], lambda cells: cells.categories, 2)[label]
    return values not in ({""}, {"-1"})


def check_rows(table: Table, label: str) -> None:
    """Refuse a repeated header, and a last row of totals."""
    for block in table.blocks():
        if (row := _repeated_header(block, label)) is not None:
            raise TitheError(f"{block.place(row)} repeats the header")
    if total := _total_in_last_row(block, label):
        raise TitheError(
            f"{block.place(block.rows - 1)} {total}, so it seems to be a row of totals. "
            "Delete it or, if it is an example, move it up"
        )


def _repeated_header(block: Block, label: str) -> int | None:
    """The first row that has the names of the label's column and of another, if any has."""
    named = np.ones(block.rows, bool)
    for name in sorted(filter(None, block.names), key=lambda name: folded(name) != folded(label))[:2]:
        if not (cells := block.at(block.names.index(name))).is_text:
            return None
        named &= (cells.folded.to_numpy(zero_copy_only=False) == folded(name))[cells.distinct[1]]
        if not named.any():
            return None
    return None if name[0].isdigit() else int(named.argmax())  # numbers for names match data by chance


def _total_in_last_row(block: Block, label: str) -> str | None:
    """What shows that the last row sums up the others, if anything does."""
    pattern = TOTALS
    for cells in map(block.at, range(len(block.names))):
        last = cells.array[-1].as_py() if cells.is_text else cells.array[-1].is_valid or None
        if isinstance(last, str) and re.match(pattern, last):
            above = cells.array[-1000:-1].to_pylist()
            if not any(re.match(pattern, each or "") for each in above):
                return f"{'begins' if pattern == TOTALS else 'holds'} {last[:50]!r}"
        pattern = pattern if last in (None, "") else TOTALS + r"\W*$"  # later cells may be free text
    targets = block.column(label).numerals.values
    if (
        block.rows > 10
        and abs(targets[-1]) > 2 * np.abs(targets[:-1]).max()
        and np.isclose(targets[-1], targets[:-1].sum())
    ):
        return f"has the sum of {label}"
    return None


def settle_label(
    source: Source, schema: Schema, label: str, head: Block, training: Sequence[Table]
) -> tuple[Column, tuple[Any, ...]]:
    """Return the label's column and, unless it holds amounts, the classes of the training tables."""
    named = _named_classes(source, head, label)
    column = Column(name=label, categories=[]) if named else schema.target(label)
    if "categories" not in column:
        return column, ()
    written = distinct_values(training, [label], lambda cells: cells.written, MAX_CLASSES)[label]
    if named and not all(name.isdecimal() for name in named):
        return column, tuple(name for number, name in enumerate(named) if str(number) in written)
    if named:
        return column, names_as_written(
            {name for number, name in enumerate(named) if str(number) in written}, source.name
        )
    if source.task == "auto" and len(written) > max(MAX_EVIDENT_CLASSES, schema.profiles[label].rows / 2):
        raise TitheError(
            f"{source.name}: {label} has {len(written)} different values, such as {max(written)[:50]!r}. "
            "Write amounts as numbers or, if they are classes, set data.task to classification"
        )
    # Beside EU and AS, NA is a place.
    codes = all(re.fullmatch("[A-Z]{2}", each) for each in written)
    return column, names_as_written(
        {each for each in written if codes or each.lower() not in MISSING_WORDS}, source.name
    )


def _named_classes(source: Source, block: Block, label: str) -> list[str]:
    named = block.schema is not None and source.rules != Rules.LEGACY and source.task != "regression"
    return parquet.class_names(block.schema, label) if named else []


class LabelReader:
    """Reads one file's labels: amounts as numbers, and classes as they are written."""

    def __init__(self, source: Source, layout: Layout, head: Block, encoder: Encoder) -> None:
        assert layout.label
        self._column, self._encoder, self._rules = layout.label, encoder, source.rules
        self._classes = set(layout.class_names)
        self._named = {
            str(number): name
            for number, name in enumerate(_named_classes(source, head, layout.label["name"]))
        }
        self._hides_labels = layout.kind == "image" or bool(self._named)

    def read(self, block: Block) -> NDArray[Any]:
        """Return a block's labels."""
        cells = block.column(self._column["name"])
        if "categories" not in self._column:
            labels: NDArray[Any] = self._encoder.numbers(block, self._column, REMEDY)
            gaps = np.isnan(labels)
            if self._rules == Rules.LEGACY:
                labels = np.array(legacy.numeric_labels(cells, labels.tolist()))
        else:
            written = (cells.distinct[0] if self._rules == Rules.LEGACY else cells.written).to_pylist()
            names = [self._named.get(each, each) for each in written]
            unknown = [each.lower() in MISSING_WORDS and each not in self._classes for each in names]
            labels, gaps = np.array(names)[cells.distinct[1]], np.array(unknown)[cells.distinct[1]]
            if self._hides_labels and pa.types.is_integer(cells.array.type):
                gaps |= labels == "-1"
        if gaps.any():
            text = cells.text(row := int(gaps.argmax()))
            remedy = f" ({text!r}). Remove the row or, if that is a class, rename it" if text else ""
            raise TitheError(f"{block.place(row)}: the label is missing{remedy}")
        return labels
