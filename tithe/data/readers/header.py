"""Finding the header among the first rows of a text table or a worksheet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tithe.data.cells import folded, listed
from tithe.errors import TitheError

MAX_ROWS_ABOVE = 50
HEAD_ROWS = MAX_ROWS_ABOVE + 30
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.I)

Row = Sequence[str]


@dataclass(frozen=True)
class Wanted:
    """What identifies a table's header."""

    names: Sequence[str]  # it has at least one of these
    given: Sequence[Sequence[str]] = ()  # names for a table without one; its width picks among them


@dataclass(frozen=True)
class Header:
    """A table's column names, and where its data begins."""

    names: Sequence[str]
    rows_above_data: int  # counting filled rows only


def find_header(rows: Sequence[Row], wanted: Wanted) -> Header | None:
    """Find the widest row that has a wanted name and is not data, among the first filled `rows`, trimmed."""
    anchors, given = set(map(folded, wanted.names)), set(map(folded, wanted.given[0] if wanted.given else ()))
    for number in sorted(
        range(min(len(rows), MAX_ROWS_ABOVE + 1)), key=lambda number: -_filled(rows[number])
    ):
        names = list(map(folded, rows[number]))
        named = [place for place, name in enumerate(names) if name in anchors]
        known = not given or _filled(names) <= 2 * len(given.intersection(names))
        if named and known and not _is_data(rows, number, named):
            return Header(rows[number][: _extent(names)], number + 1)
    width = Counter(map(_extent, rows)).most_common(1)[0][0] if rows else 0
    for columns in sorted(wanted.given if rows else (), key=len):
        if width <= len(columns) <= len(rows[-1]):
            titles = (
                number
                for number, row in enumerate(rows)
                if _filled(row) > min(len(columns) // 4 + 1, width - 1)
            )
            return Header(columns, next(titles))
    return None


def no_header(origin: str, rows: Sequence[Row], wanted: Wanted) -> TitheError:
    """Return the error for a table in which no header was found."""
    if not rows:
        return TitheError(f"{origin} is empty")
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if wanted.given:
        return TitheError(f"{origin} has {width} columns, but data.columns names {len(wanted.given[0])}")
    top = next((row for row in rows if _filled(row) >= width - 1), rows[0])
    return TitheError(
        f"{origin} has no column named {' or '.join(wanted.names)[:200]}; its columns are {listed(top)}. "
        "Set data.label to the label's column and, if those are values, name the columns in data.columns"
    )


def fitted_rows(
    origin: str, unit: str, names: Sequence[str], rows: Iterable[tuple[int, Sequence[Any]]]
) -> Iterator[tuple[int, Sequence[Any]]]:
    """Yield the rows without their empty last cells. One that has too few or too many is refused."""
    for number, cells in rows:
        if len(cells) < len(names) or any(str(cell).strip() for cell in cells[len(names) :]):
            raise TitheError(
                f"{origin}, {unit} {number}: {len(cells)} values, where the header names {len(names)}"
            )
        yield number, cells[: len(names)]


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _extent(row: Row) -> int:
    return next((place + 1 for place in reversed(range(len(row))) if row[place]), 0)


def _is_data(rows: Sequence[Row], number: int, named: Sequence[int]) -> bool:
    """Whether the row resembles those beneath it, or lies beneath rows that do."""
    row = rows[number]
    beneath = [other for other in rows[number + 1 :] if len(other) >= _extent(row) and other != row]

    def resembles(one: Row, but: Sequence[int] = ()) -> bool:
        return any(
            cell
            and place not in but
            and (cell == below or (_NUMBER.fullmatch(cell) and _NUMBER.fullmatch(below)))
            for other in beneath
            for place, (cell, below) in enumerate(zip(one, other, strict=False))
        )

    # A class may share its column's name, but a lone Y that recurs among the Ns is no name.
    letters = [place for place in named if len(row[place]) == 1 and row[place].isalpha()]
    if (
        letters == named
        and any(other[named[0]] == row[named[0]] for other in beneath)
        and resembles(row, named)
    ):
        return True
    above = [other for other in rows[:number] if _filled(other) >= max(_filled(row) - 1, 2)]
    if above and (resembles(row) or not beneath):
        return True
    return _filled(row) > 3 and sum(map(resembles, above)) > 1
