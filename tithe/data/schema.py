"""Deciding, once and from the whole source, what each of a table's columns is and how it is written."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa

from tithe.data import identifiers
from tithe.data.cells import Block, Cells, folded
from tithe.data.dataset import Column, needs_float64
from tithe.data.dates import DAY_FIRST, MONTH_FIRST
from tithe.data.labels import MAX_EVIDENT_CLASSES, unclear_task
from tithe.data.numerals import OTHER_MARK, is_currency
from tithe.data.profiles import Profile
from tithe.data.sources import Source
from tithe.data.tables import MARKS, ORDERS, Table
from tithe.errors import TitheError

MAX_CATEGORIES = 1000
MAX_UNIQUE_NAMES = 50  # past this, text that differs in most rows is no category
MARK_NAMES = {".": "point", ",": "comma"}
STRAY_SHARE = 0.05
DAY = 86_400.0
WEEK, YEAR = 7 * DAY, 365.2425 * DAY
NO_ORDER = "date"  # the format of dates whose cells never needed one


@dataclass(frozen=True)
class Inputs:
    """The columns that a model learns from, and why the others are left out."""

    columns: tuple[Column, ...]
    dtype: str
    left_out: dict[str, str]  # by column, why


def distinct_values(
    tables: Sequence[Table], names: Sequence[str], form: Callable[[Cells], pa.Array], limit: int
) -> dict[str, set[str]]:
    """Return each column's different values, or some number of them past the limit."""
    found: dict[str, set[str]] = {name: set() for name in names}

    def within_limit() -> list[str]:
        return [name for name, values in found.items() if len(values) <= limit]

    def add(block: Block) -> None:
        for name in within_limit():
            found[name].update(form(block.column(name)).unique()[: limit + 1].to_pylist())

    for table in tables:
        table.visit(add, within_limit)
    return found


class Schema:
    """Decides columns from the profiles of all the source's tables, which have been surveyed."""

    def __init__(self, source: Source, tables: Sequence[Table]) -> None:
        self._source = source
        self._separator = tables[0].first.separator if tables[0].first else ""
        self.profiles = {
            name: reduce(operator.add, (table.profiles[name] for table in tables))
            for name in tables[0].profiles
        }
        profiles = self.profiles.values()
        self._marks = {each.proved(MARKS) for each in profiles if 2 * each.numbers >= each.filled} - {None}
        self._orders = {each.proved(ORDERS) for each in profiles if 2 * each.dates >= each.filled} - {None}

    def inputs(self, names: Sequence[str], training: Sequence[Table]) -> Inputs:
        """Choose the columns that a model learns from. Categories are those of the `training` tables."""
        categorical, numeric = (
            set(map(folded, each)) for each in (self._source.categorical, self._source.numeric)
        )
        columns: dict[str, Column] = {}
        left_out: dict[str, str] = {}
        for name in names:
            profile = self.profiles[name]
            if folded(name) in categorical:
                continue
            if folded(name) in numeric:
                columns[name] = self.measure(name)
            elif not profile.filled:
                left_out[name] = "it is empty"
            elif re.fullmatch(identifiers.ROW_NUMBERS, folded(name)) or (
                profile.numbers == profile.filled and identifiers.numbers_the_rows(name, profile)
            ):
                left_out[name] = "it numbers the rows (data.numeric would keep it)"
            elif _holds_dates(profile) or _holds_numbers(name, profile):
                columns[name] = self.measure(name)
        texts = [name for name in names if name not in columns and name not in left_out]
        for name, values in distinct_values(
            training, texts, lambda cells: cells.categories, MAX_CATEGORIES
        ).items():
            rows = sum(table.profiles[name].rows for table in training)
            unique = (
                len(values) > max(MAX_UNIQUE_NAMES, rows / 2)
                or len(values) >= rows >= identifiers.FEWEST_ROWS
            )
            if len(values) <= MAX_CATEGORIES and (not unique or folded(name) in categorical):
                columns[name] = Column(name=name, categories=sorted(values))
            elif folded(name) in categorical:
                raise TitheError(
                    f"{self._source.name}: {name} has over {MAX_CATEGORIES} different values, too many to be "
                    "categories. List it in data.ignore instead of data.categorical"
                )
            else:
                left_out[name] = "it has too many different values to be categories"
        precise = any(
            column["format"] not in MARKS or needs_float64(self.profiles[name].low, self.profiles[name].high)
            for name, column in columns.items()
            if "format" in column
        )
        kept = tuple(columns[name] for name in names if name in columns)
        return Inputs(kept, "float64" if precise else "float32", left_out)

    def target(self, name: str) -> Column:
        """Describe the label's column: numbers with their format for a regression, or else text."""
        profile, task = self.profiles[name], self._source.task
        classes = Column(name=name, categories=[])
        if task == "classification" or (task == "auto" and not _is_mostly_numbers(profile)):
            return classes
        if task == "regression":
            return self._number(name)
        few, words = profile.variety <= MAX_EVIDENT_CLASSES, _words(profile)
        if few and (words > _strays_allowed(profile) or _spells_a_number_twice(profile.sample)):
            return classes
        if few and not words and not profile.fractions and not profile.unclear_number:
            return classes
        column = self._number(name)
        if words or profile.fractions or column["format"] in profile.unclear_number:
            return column  # a stray word is refused when the rows are read, by its line
        if not few and not profile.unit:
            raise unclear_task(profile.variety)
        return classes if few else column

    def measure(self, name: str) -> Column:
        """Describe a column of numbers or dates: its format and, for times, the cycles that it spans."""
        profile = self.profiles[name]
        if profile.dates > profile.numbers:
            column = Column(name=name, format=self._order(name))
            times, ticks = profile.sample.dates.under(column["format"]), 1.0
        else:
            column = self._number(name)
            times, ticks = profile.sample.numerals.values, identifiers.ticks_a_second(profile)
            if not ticks or not identifiers.is_named_time(name):
                return column
        seconds = times[~np.isnan(times)] / ticks
        span = np.ptp(seconds) if len(seconds) else 0
        cycles = {DAY: len(np.unique(seconds % DAY)) > 2, WEEK: span >= 2 * WEEK, YEAR: span >= YEAR - WEEK}
        column["periods"] = [period * ticks for period, spanned in cycles.items() if spanned]
        return column

    def _number(self, name: str) -> Column:
        profile = self.profiles[name]
        column = Column(name=name, format=".")
        if profile.unit:
            column["unit"] = profile.unit
        if mark := profile.proved(MARKS) or self._source.decimal or _only(self._marks):
            column["format"] = mark
        elif cell := profile.unclear_number:
            written = "," if "," in cell else "."
            usual = {",": ".", ";": ","}.get(self._separator, "." if written == "." else None)
            if profile.hundreds if written == usual else self._separator != ",":
                raise TitheError(
                    f"{self._source.name}: in {name}, the {MARK_NAMES[written]} of {cell} may mark decimals "
                    f'or thousands. Set data.decimal to "{written}" for decimals, '
                    f'or to "{OTHER_MARK[written]}" for thousands'
                )
            column["format"], column["assumed"] = usual or ".", True
        return column

    def _order(self, name: str) -> str:
        profile, day_first = self.profiles[name], self._source.day_first
        given = None if day_first is None else DAY_FIRST if day_first else MONTH_FIRST
        order = profile.proved(ORDERS) or given or _only(self._orders)
        if not order and profile.unclear_date:
            raise TitheError(
                f"{self._source.name}: in {name}, {profile.unclear_date} may have its day or month first. "
                "Set data.day_first to true or false"
            )
        return order or NO_ORDER


def _only(found: set[str | None]) -> str | None:
    return next(iter(found)) if len(found) == 1 else None


def _words(profile: Profile) -> int:
    """How many cells are no number in the column's unit."""
    return profile.filled - profile.numbers + profile.units.total() - profile.units[profile.unit]


def _strays_allowed(profile: Profile) -> float:
    """Up to so many words among numbers are mistakes. More are categories, such as 3+ beside 0, 1 and 2."""
    return min(max(2, STRAY_SHARE * profile.filled), profile.filled / 4)


def _different_words(cells: Cells) -> int:
    return len(np.unique(cells.distinct[1][np.isnan(cells.numerals.values) & ~cells.numerals.gaps]))


def _is_mostly_numbers(profile: Profile) -> bool:
    """By its cells or, where a word such as `pending` fills most of them, by its different values."""
    if 2 * profile.numbers >= profile.filled:
        return True
    words = _different_words(profile.sample) if profile.fractions else profile.filled
    return words <= MAX_EVIDENT_CLASSES < profile.variety - words


def _holds_dates(profile: Profile) -> bool:
    if 2 * profile.dates < profile.filled:
        return False
    # Few values, of which some are no dates, are categories: the seasons 2011-12 and 2012-13, say.
    return profile.filled - profile.dates <= _strays_allowed(profile) or profile.variety > MAX_EVIDENT_CLASSES


def _holds_numbers(name: str, profile: Profile) -> bool:
    if not _is_mostly_numbers(profile):
        return False
    if identifiers.is_named_id(name) and not profile.fractions:
        return False
    strays = _words(profile) <= _strays_allowed(profile)
    if strays and (is_currency(profile.unit) or profile.unit in ("", "%")):
        return True
    if profile.variety <= MAX_EVIDENT_CLASSES:
        return False
    # Many different words among whole numbers make codes, as with tickets.
    return strays or bool(profile.fractions) or _different_words(profile.sample) <= MAX_EVIDENT_CLASSES


def _spells_a_number_twice(cells: Cells) -> bool:
    """As 1.1 and 1.10 do, which shows that they are names."""
    found = ~np.isnan(cells.numerals.values)
    spellings = set(cells.written.take(np.unique(cells.distinct[1][found])).to_pylist())
    return len(np.unique(cells.numerals.values[found])) < len(spellings)
