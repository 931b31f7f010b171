"""One table, and its rows encoded by a schema. Training and `predict` share it."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tithe.data import legacy
from tithe.data.cells import Block, Cells
from tithe.data.dataset import Column, Rules
from tithe.data.dates import DAY_FIRST, MONTH_FIRST
from tithe.data.profiles import Profile
from tithe.errors import TitheError

MARKS, ORDERS = (".", ","), (DAY_FIRST, MONTH_FIRST)
LARGEST = float(np.finfo(np.float32).max)
INPUT_REMEDY = "Mend it, or list the column in data.categorical or data.ignore"


class Table:
    """The blocks of a file or of rows in memory. Unless it is to `keep` them, each pass reads them again."""

    def __init__(self, read: Callable[[], Iterable[Block]], keep: bool) -> None:
        self._read = read
        self._kept = list(read()) if keep else None
        self.profiles: dict[str, Profile] = {}

    def blocks(self) -> Iterable[Block]:
        """Return the blocks, for one pass."""
        return self._read() if self._kept is None else self._kept

    @cached_property
    def first(self) -> Block | None:
        """The first block, if there are any rows."""
        return next(iter(self.blocks()), None)

    def visit(self, action: Callable[[Block], None], names: Callable[[], Sequence[str]]) -> None:
        """Call `action` on each block, in any order, while `names` gives columns that it still needs."""
        for block in self.blocks() if names() else ():
            action(block)

    def survey(self, names: Sequence[str]) -> None:
        """Fill `profiles` for these columns, in one pass."""
        for block in self.blocks():
            for name in dict.fromkeys(names):
                try:
                    profile = Profile.of(block.column(name))
                except pa.ArrowException as error:
                    raise TitheError(
                        f"{block.origin}: {name} cannot be read; list it in data.ignore: {error}"
                    ) from None
                self.profiles[name] = self.profiles[name] + profile if name in self.profiles else profile


class Encoder:
    """Applies a schema to one table that has been surveyed for its columns of numbers and dates.

    Each column is read in its stored format. Only a file whose own cells rule that out is read in the other.
    Without a table, the stored formats hold.
    """

    def __init__(
        self, table: Table | None, columns: Sequence[Column], rules: Rules, is_file: bool = True
    ) -> None:
        self._rules = rules
        measured = [column for column in columns if "categories" not in column]
        self._formats = {column["name"]: column["format"] for column in measured if "format" in column}
        if table is None:
            return
        profiles = {column["name"]: table.profiles[column["name"]] for column in measured}
        if unset := {name: each for name, each in profiles.items() if name not in self._formats}:
            self._formats |= legacy.decimal_marks(unset, table.first)
        for formats in (MARKS, ORDERS) if is_file else ():
            own = [each for each in measured if each.get("format") in formats and not each.get("assumed")]
            proved = {each["name"]: profiles[each["name"]].proved(formats) for each in own}
            changed = (
                other
                for name, other in proved.items()
                if other and not profiles[name].proofs[self._formats[name]]
            )
            if other := next(changed, None):
                self._formats |= {name: each or other for name, each in proved.items()}

    def inputs(self, block: Block, columns: Sequence[Column], dtype: str) -> NDArray[Any]:
        """Encode a block's rows. Gaps, and categories that training did not see, are NaN."""
        encoded = np.empty((len(columns), block.rows), dtype)
        for values, column in zip(encoded, columns, strict=True):
            if "categories" in column:
                values[:] = self._codes(block.column(column["name"]), column["categories"])
            else:
                values[:] = self.numbers(block, column)
        return np.ascontiguousarray(encoded.T)

    def numbers(self, block: Block, column: Column, remedy: str = INPUT_REMEDY) -> NDArray[np.float64]:
        """Read a column's numbers, or its dates in seconds. Refuse a cell that is neither, nor a gap."""
        name = column["name"]
        cells, form = block.column(name), self._formats[name]
        dated = form not in MARKS
        values = cells.dates.under(form) if dated else cells.numerals.under(form, column.get("unit", ""))
        if not (fine := np.abs(values) <= LARGEST).all() and not (fine := fine | cells.numerals.gaps).all():
            row = int(fine.argmin())
            place, cell = block.place(row), cells.text(row)
            if not math.isnan(values[row]):
                raise TitheError(f"{place}: {name} is infinite, or too large")
            if dated and cells.dates.readable[row]:
                raise TitheError(
                    f"{place}: in {name}, {cell!r} does not follow the other dates' order of day and month. "
                    "Write it as YYYY-MM-DD, or set data.day_first"
                )
            if not dated and not math.isnan(
                cells.numerals.under(MARKS[form == "."], column.get("unit", ""))[row]
            ):
                raise TitheError(
                    f"{place}: {name} has {form!r} for its decimal mark, and {cell!r} does not fit that. "
                    "Mend it, or set data.decimal"
                )
            kind = "dates" if dated else f"numbers in {column['unit']}" if "unit" in column else "numbers"
            raise TitheError(f"{place}: {name} holds {kind}, but {cell[:100]!r} is not one. {remedy}")
        return values

    def _codes(self, cells: Cells, categories: list[str]) -> NDArray[np.float64]:
        names = legacy.categories(cells) if self._rules == Rules.LEGACY else cells.categories
        codes = pc.index_in(names, pa.array(categories, pa.string())).to_numpy(zero_copy_only=False)
        if self._rules != Rules.LEGACY and np.isnan(codes).any() and pa.types.is_primitive(cells.array.type):
            # pandas has made a number of a code such as 007.
            by_value: dict[float | None, float] = {}
            for code, value in enumerate(map(_number, categories)):
                by_value[value] = math.nan if value in by_value or value is None else code
            codes = np.where(
                np.isnan(codes), [by_value.get(_number(each), math.nan) for each in names.to_pylist()], codes
            )
        return np.asarray(codes[cells.distinct[1]], np.float64)


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None
