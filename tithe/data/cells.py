"""A table's rows as a reader gives them: blocks of named columns, whose cells are text or typed values."""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tithe.data.dates import Dates, typed_dates, written_dates
from tithe.data.labels import MISSING_WORDS
from tithe.data.numerals import Numerals, formatted_numerals, plain_numerals, without_mark
from tithe.errors import TitheError

BLOCK_CELLS = 2**20
# With all that pandas takes for a gap, so that a DataFrame means what its file does.
CATEGORY_GAPS = pa.array([*MISSING_WORDS, "none", "#na", "-nan", "nat"])


@lru_cache(2**16)
def folded(name: str) -> str:
    """Return a column's name, whatever its case, spacing or form of accents."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def listed(names: Iterable[str]) -> str:
    """Join names for a message."""
    return ", ".join(name for name in names if name)[:500]


class Cells:
    """One column of a block. Each reading of it is worked out once."""

    def __init__(self, array: pa.Array, as_numerals: pa.Array | None = None, booleans: bool = False) -> None:
        self.array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        self.are_booleans = booleans or pa.types.is_boolean(self.array.type)  # and not words that say so
        self._as_numerals = as_numerals

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Cells":
        """Make cells from Python values, which may mix numbers, dates and text."""
        values = [None if type(each) is str and not each else each for each in values]
        kinds = set(map(type, values)) - {type(None)}
        numeric = {kind for kind in kinds if issubclass(kind, Real | Decimal)} - {bool}
        typed = None
        if kinds == numeric and not any(type(each) is int and abs(each) > 2**53 for each in values):
            typed = pa.array(values if kinds == {int} else np.array(values, np.float64), from_pandas=True)
            if Decimal not in kinds:
                return cls(typed)
        if numeric and typed is None:
            typed = _as_text(without_mark(each) if type(each) in numeric else each for each in values)
        return cls(_as_text(values), typed, kinds == {bool})

    @cached_property
    def distinct(self) -> tuple[pa.Array, NDArray[np.int32]]:
        """The different cells as trimmed text, and each cell's place among them."""
        encoded = self.array.cast(pa.string()).fill_null("").dictionary_encode()
        return pc.utf8_trim_whitespace(encoded.dictionary), encoded.indices.to_numpy()

    @cached_property
    def written(self) -> pa.Array:
        """The different cells, with accents in one form."""
        text = self.distinct[0]
        if pc.all(pc.string_is_ascii(text)).as_py():
            return text
        return pa.array([unicodedata.normalize("NFC", each) for each in text.to_pylist()], pa.string())

    @cached_property
    def folded(self) -> pa.Array:
        """The different cells in lower case, with 3.0 as 3."""
        return fold_values(self.written)

    @cached_property
    def categories(self) -> pa.Array:
        """The different cells folded, with every kind of gap as the one category ""."""
        return pc.if_else(pc.is_in(self.folded, CATEGORY_GAPS), "", self.folded)

    @property
    def is_text(self) -> bool:
        """Whether the cells are stored as text."""
        return bool(pa.types.is_string(self.array.type) or pa.types.is_large_string(self.array.type))

    @cached_property
    def numerals(self) -> Numerals:
        """The cells read as numbers."""
        if self._as_numerals is not None:
            return Cells(self._as_numerals).numerals
        return plain_numerals(self.array) or formatted_numerals(*self.distinct)

    @cached_property
    def dates(self) -> Dates:
        """The cells read as dates."""
        return typed_dates(self.array) or written_dates(*self.distinct)

    def text(self, row: int) -> str:
        """Return one cell as trimmed text."""
        return str(self.array[row].cast(pa.string()).as_py() or "").strip()


def _as_text(values: Iterable[Any]) -> pa.Array:
    encoded = [None if each is None else str(each).encode(errors="backslashreplace") for each in values]
    return pa.array(encoded, pa.string())


def fold_values(text: pa.Array) -> pa.Array:
    """Put text in lower case, with 3.0 as 3."""
    return pc.replace_substring_regex(pc.utf8_lower(text), r"^(-?\d+)[.,]0$", r"\1")


@dataclass
class Block:
    """Some consecutive rows of a table."""

    origin: str
    names: Sequence[str]
    rows: int
    load: Callable[[int], Cells]  # a column, by its position
    locate: Callable[[int], str]  # a row, such as "line 12"
    separator: str = ""
    schema: pa.Schema | None = None  # a Parquet file's, with any columns that were not read
    _loaded: dict[int, Cells] = field(default_factory=dict)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, name in enumerate(self.names):
            positions[folded(name)].append(position)
        return dict(positions)

    def has(self, name: str) -> bool:
        """Return whether there is a column of this name."""
        return folded(name) in self._positions

    def at(self, position: int) -> Cells:
        """Return the cells of the column at this position."""
        if position not in self._loaded:
            self._loaded[position] = self.load(position)
        return self._loaded[position]

    def position(self, name: str) -> int:
        """Return the position of the one column of this name, or raise."""
        found = self._positions.get(folded(name), [])
        if len(found) != 1:
            fault = f"has {len(found)} columns named" if found else "has no column"
            raise TitheError(f"{self.origin} {fault} {name!r}; its columns are {listed(self.names)}")
        return found[0]

    def column(self, name: str) -> Cells:
        """Return a column's cells by its name, refusing nested ones."""
        cells = self.at(self.position(name))
        if pa.types.is_nested(cells.array.type) or isinstance(cells.array.type, pa.BaseExtensionType):
            raise TitheError(f"{self.origin}: {name} holds {cells.array.type}; list it in data.ignore")
        return cells

    def place(self, row: int) -> str:
        """Name a row's file and place, for a message."""
        return f"{self.origin}, {self.locate(row)}"


def blocks_of_rows(
    origin: str,
    names: Sequence[str],
    rows: Iterable[tuple[int, Sequence[Any]]],
    unit: str,
    separator: str = "",
) -> Iterator[Block]:
    """Make blocks from rows of Python values, each with its number in the file."""

    def block(numbers: Sequence[int], records: Sequence[Sequence[Any]]) -> Block:
        columns = list(zip(*records, strict=True))
        return Block(
            origin,
            names,
            len(numbers),
            lambda position: Cells.of(columns[position]),
            lambda row: f"{unit} {numbers[row]}",
            separator,
        )

    remaining = iter(rows)
    while some := list(itertools.islice(remaining, max(1024, BLOCK_CELLS // max(len(names), 1)))):
        yield block(*zip(*some, strict=True))
