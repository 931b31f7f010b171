"""Dates and times of day, as seconds from 1970 in UTC. A time without a zone is taken to be in UTC."""

import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from tithe.data.numerals import Mask

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"

_CLOCK = r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d([.,]\d+)?)?( ?[ap]m)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(st|nd|rd|th|\.)?"
_DATE = "|".join(
    [
        r"([12]\d{3}|9999|0001)([-/.]\d{1,2}[-/.]\d{1,2}|-(0\d|1[0-2]))",
        r"\d{1,2}[-/.]\d{1,2}[-/.][12]\d{3}|\d{1,2}/\d{1,2}/\d\d|\d\d[-.]\d\d[-.]\d\d",
        rf"([a-z]{{3,9}},? )?({_DAY}[- /]?{_MONTH}|{_MONTH} {_DAY}),?[- /]?(\d\d|[12]\d{{3}})",
        rf"{_MONTH}[- ][12]\d{{3}}",
    ]
)
_SHAPE = rf"(?i)^(({_DATE})(,?[ t]{_CLOCK} ?(z|utc|gmt|[-+]\d\d(:?\d\d)?)?)?|{_CLOCK})$"
_EITHER_ORDER = r"^(\d{1,2})([-/.])(\d{1,2})[-/.](\d{4})"


@dataclass(frozen=True)
class Dates:
    """Cells read as dates, under each order of day and month. NaN where a cell is none."""

    day_first: NDArray[np.float64]
    month_first: NDArray[np.float64]

    @property
    def readable(self) -> Mask:
        """Which cells are dates in either order."""
        return np.asarray(~np.isnan(np.fmin(self.day_first, self.month_first)))

    @property
    def unclear(self) -> Mask:
        """Which cells are different dates in the two orders."""
        return np.asarray(np.abs(self.day_first - self.month_first) > 0)

    @property
    def proofs(self) -> Counter[str]:
        """For each order, how many cells can be read in it alone."""
        others = {DAY_FIRST: self.month_first, MONTH_FIRST: self.day_first}
        return +Counter(
            {order: np.count_nonzero(self.readable & np.isnan(other)) for order, other in others.items()}
        )

    def under(self, order: str) -> NDArray[np.float64]:
        """Return the dates in this order or, for any other `order`, those that are clear without one."""
        if order in (DAY_FIRST, MONTH_FIRST):
            return self.day_first if order == DAY_FIRST else self.month_first
        return np.where(self.unclear, np.nan, np.fmin(self.day_first, self.month_first))


def typed_dates(cells: pa.Array) -> Dates | None:
    """Read cells that are stored as dates. Return None for any other type."""
    if not pa.types.is_timestamp(cells.type) and not pa.types.is_date(cells.type):
        return None
    seconds = _seconds(cells.to_numpy(zero_copy_only=False))
    return Dates(seconds, seconds)


def written_dates(text: pa.Array, rows: NDArray[np.int32]) -> Dates:
    """Read dates from text. `text` has the different cells, and `rows` each cell's place among them."""
    if not pc.match_substring_regex(text, r"\d\d").true_count:  # the full pattern is slow to compile
        return Dates(*[np.full(len(rows), np.nan)] * 2)
    text = pc.utf8_normalize(text, "NFKC")
    shaped = pc.match_substring_regex(text, _SHAPE)
    readings = np.full((2, len(text)), np.nan)
    if shaped.true_count:
        readings[:, shaped.to_numpy(zero_copy_only=False)] = _both_orders(text.filter(shaped))
    return Dates(*readings[:, rows])


def _both_orders(text: pa.Array) -> list[NDArray[np.float64]]:
    rewritten = {
        r"^(\d{1,2}:)": r"1970-01-01 \1",
        r"^(\d{1,2}[-/.]\d{1,2}[-/.])(69|[7-9]\d)($|[ ,Tt])": r"\119\2\3",  # two-digit years
        r"^(\d{1,2}[-/.]\d{1,2}[-/.])(\d\d)($|[ ,Tt])": r"\120\2\3",
        r"^(\d{1,2})\.(\d{1,2})\.(\d{4})": r"\3-\2-\1",  # nobody who writes points puts the month first
    }
    for pattern, replacement in rewritten.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    day_first, month_first = (
        pc.replace_substring_regex(text, _EITHER_ORDER, order) for order in (r"\4-\3-\1", r"\4-\1-\3")
    )
    seconds = _parsed(day_first)
    return [seconds, seconds if day_first.equals(month_first) else _parsed(month_first)]


def _parsed(text: pa.Array) -> NDArray[np.float64]:
    """The quick formats first; `mixed` goes cell by cell, and would swap a 13th month with its day."""
    possible = pc.invert(pc.match_substring_regex(text, r"^\d{4}[-/.](1[3-9]|[2-9]\d)"))
    cells, pending = text.to_numpy(zero_copy_only=False), possible.to_numpy(zero_copy_only=False)
    seconds = np.full(len(cells), np.nan)
    with warnings.catch_warnings(action="ignore"):
        for form in ("ISO8601", None, "mixed"):
            if pending.any():
                form = form or guess_datetime_format(cells[pending][0]) or "mixed"
                found = pd.to_datetime(cells[pending], format=form, errors="coerce", utc=True)
                seconds[pending] = _seconds(found.tz_localize(None).to_numpy())
                pending = pending & np.isnan(seconds)
    return seconds


def _seconds(moments: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray((moments.astype("datetime64[us]") - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
