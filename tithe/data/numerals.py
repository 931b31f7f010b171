"""Numbers as people write them: with either decimal mark, thousands marks, a currency or a unit."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tithe.data.labels import MISSING_WORDS

Mask = NDArray[np.bool_]

OTHER_MARK = {".": ",", ",": "."}
GAP_WORDS = (*MISSING_WORDS, "none", "-", "#na", "nat")
GAPS = pa.array([*GAP_WORDS, *map(str.upper, GAP_WORDS), *map(str.title, GAP_WORDS)])

# Ranges, since a pattern with Unicode's own classes takes milliseconds to compile, for every column.
_CURRENCY_SIGNS, _LETTERS = r"$\x{a2}-\x{a5}\x{e3f}\x{20a0}-\x{20cf}", r"a-z\x{a2}-\x{ffff}"
_NOT_DIGITS = r"\x{b2}\x{b3}\x{b9}\x{bc}-\x{be}\x{2070}-\x{2089}\x{2150}-\x{215f}"  # powers and fractions
_CURRENCY_CODES = "usd|eur|gbp|chf|jpy|cny|inr|cad|aud|rs"
_CURRENCY = rf"[a-z]{{0,2}}[{_CURRENCY_SIGNS}]|{_CURRENCY_CODES}"
_NUMBER = r"^((\d+|[1-9]\d{{0,2}}([{0}]\d\d)*([{0}]\d{{3}})+)([{1}]\d*)?|[{1}]\d+)(e[-+]?\d+)?$"
_AMOUNT = (
    rf"^(?P<sign>[-+]?) ?(?P<before>{_CURRENCY}|) ?(?P<inner>-?)(?P<digits>[\d.,]*\d[.,]?(?:e[-+]?\d+)?) ?"
    rf"(?P<after>[%${_LETTERS}][${_LETTERS}/.]*[23]?|)$"
)
_PLAIN = re.compile(r"[-+]?\d*[.,]?\d*(e[-+]?\d+)?")
_TO_FLOAT = pc.CastOptions.unsafe(pa.float64())
_SPELLINGS = {
    "\N{MINUS SIGN}": "-",
    r"^([^(]*)\((.*)\)$": r"-\1\2",  # accountants' negatives
    r"^(.*\d.*)-$": r"-\1",
    r"(\d)[ '\x{2019}](\d{3})\b": r"\1\2",
    r"(\d{4})[ '\x{2019}](\d{3})": r"\1\2",  # matches cannot overlap, so the last took every other one
}


@dataclass(frozen=True)
class Numerals:
    """Cells read as numbers."""

    values: NDArray[np.float64]  # NaN for gaps and words. An unclear cell is taken for a fraction
    gaps: Mask
    needs: dict[str, Mask]  # by decimal mark, the cells whose value assumes it
    unclear: Mask  # such as 1,234, which under the other mark is a thousand times as much
    units: NDArray[Any] | None = None  # each cell's currency or unit, or ""

    @property
    def proofs(self) -> Counter[str]:
        """For each decimal mark, how many cells can be read with it alone."""
        return +Counter({mark: np.count_nonzero(cells & ~self.unclear) for mark, cells in self.needs.items()})

    def under(self, mark: str, unit: str = "") -> NDArray[np.float64]:
        """Return the values with this decimal mark. NaN where a cell does not fit it, or has another unit."""
        values = self.values
        if (other := self.needs.get(OTHER_MARK[mark])) is not None:
            values = np.where(other, np.where(self.unclear, np.rint(1000 * values), np.nan), values)
        if self.units is not None:
            # Beside 12% or 1.2k, a bare 0.12 or 300 may be meant either way.
            bare = (self.units == "") & (is_currency(unit) | (values == 0) | ~(self.units == unit).any())
            values = np.where(bare | (self.units == unit), values, np.nan)
        return values


def is_currency(unit: str) -> bool:
    """Return whether a unit is a currency's code or sign."""
    return unit in _CURRENCY_CODES.split("|") or (bool(unit) and unicodedata.category(unit[-1]) == "Sc")


def without_mark(number: Any) -> str:
    """Write a number so that it reads the same under either decimal mark."""
    sign, digits, exponent = Decimal(str(number)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}" if isinstance(exponent, int) else str(number)


def plain_numerals(cells: pa.Array) -> Numerals | None:
    """Read typed numbers, or digits with at most one mark, as most columns are. None for anything else."""
    typed = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    if pa.types.is_duration(cells.type):
        cells = pa.array(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    if any(kind(cells.type) for kind in typed):
        values = _floats(cells)
        return Numerals(values, np.isnan(values), {}, np.zeros(len(values), bool))
    text = cells if cells.type == pa.string() else cells.cast(pa.string())
    # A cast is slow to fail, in proportion to the words, so the first cells are tried alone.
    first = [each.strip().lower() for each in text[:8].to_pylist() if each]
    if not all(each in GAP_WORDS or _PLAIN.fullmatch(each) for each in first):
        return None
    return _digits(text) or _digits(_without_gaps(text))


def _floats(cells: pa.Array) -> NDArray[np.float64]:
    values: NDArray[np.float64] = pc.call_function("cast", [cells], _TO_FLOAT).to_numpy(zero_copy_only=False)
    return values


def _mask(flags: pa.Array) -> Mask:
    mask: Mask = flags.fill_null(False).to_numpy(zero_copy_only=False)
    return mask


def _without_gaps(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, GAPS), pa.scalar(None, pa.string()), text)


def _digits(text: pa.Array) -> Numerals | None:
    ends = np.frombuffer(text.buffers()[1], np.int32)[text.offset : text.offset + len(text) + 1]
    content, ends = (text.buffers()[2] or pa.py_buffer(b""))[ends[0] : ends[-1]].to_pybytes(), ends - ends[0]
    marks = [mark for mark in OTHER_MARK if mark.encode() in content]
    try:
        values = _floats(pc.replace_substring(text, ",", ".") if marks == [","] else text)
    except pa.ArrowInvalid:
        return None
    gaps = np.isnan(values)
    if not marks:
        return Numerals(values, gaps, {}, np.zeros(len(values), bool))
    is_mark, sizes = np.frombuffer(content, np.uint8) == ord(marks[0]), np.abs(values)
    marked = ~gaps
    if np.count_nonzero(is_mark) < np.count_nonzero(marked):
        marked = _mask(pc.match_substring(text, marks[0]))
    unclear = is_mark.take(ends[1:] - 4, mode="clip") & (np.diff(ends) > 4) & (sizes >= 1) & (sizes < 1000)
    return Numerals(values, gaps, {marks[0]: marked}, unclear)


def formatted_numerals(text: pa.Array, rows: NDArray[np.int32]) -> Numerals:
    """Read cells in any form. `text` has the different ones, and `rows` each cell's place among them."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring_regex(text, rf"(\d)[{_NOT_DIGITS}]", r"\1?")  # 10² is not 102
        text = pc.utf8_normalize(text, "NFKC")
    text = pc.utf8_lower(text)
    gaps = _mask(pc.is_in(text, GAPS))
    if not pc.match_substring_regex(text, r"^\D{0,6}\d").true_count:
        return Numerals(np.full(len(rows), np.nan), gaps[rows], {}, np.zeros(len(rows), bool))
    for pattern, replacement in _SPELLINGS.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    sign, before, inner, digits, after = pc.extract_regex(text, _AMOUNT).flatten()

    def reading(mark: str) -> NDArray[np.float64]:
        fits = pc.match_substring_regex(digits, _NUMBER.format(OTHER_MARK[mark], mark))
        plain = pc.replace_substring(pc.replace_substring(digits, OTHER_MARK[mark], ""), ",", ".")
        return _floats(pc.if_else(fits, plain, pa.scalar(None, pa.string())))

    point, comma = reading("."), reading(",")
    values = np.fmin(point, comma)
    needs = {".": (values == point) & (point != comma), ",": (values == comma) & (point != comma)}
    unclear = (point != comma) & ~np.isnan(point + comma)
    values[_mask(pc.equal(sign, "-")) | _mask(pc.equal(inner, "-"))] *= -1
    units = pc.binary_join_element_wise(before, after, "").fill_null("").to_numpy(zero_copy_only=False)
    return Numerals(
        values[rows],
        gaps[rows],
        {mark: each[rows] for mark, each in needs.items()},
        unclear[rows],
        units[rows],
    )
