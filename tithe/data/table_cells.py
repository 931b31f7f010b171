"""What a table's cells mean: numbers under either decimal convention, categories, or gaps."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tithe.data.labels import MISSING_WORDS
from tithe.data.sheets import Block
from tithe.errors import TitheError

MOST_CATEGORIES = 1000
NUMBER_GAPS = pa.array([*MISSING_WORDS, "none", "-"])
OTHER_MARK = {".": ",", ",": "."}
_NUMBER = r"^[-+]?((\d+|[1-9]\d{{0,2}}([{0}]\d{{3}})+)([{1}]\d*)?|[{1}]\d+)(e[-+]?\d+)?$"
NUMBERS = {mark: _NUMBER.format(grouping, mark) for mark, grouping in OTHER_MARK.items()}


def is_typed_number(cells: pa.Array) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    return any(kind(cells.type) for kind in kinds)


def as_text(block: Block, name: str) -> pa.Array:
    cells = block.column(name)
    try:
        return pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null(""))
    except pa.ArrowException:
        raise TitheError(f"{block.place(0)}: {name} holds {cells.type}; list it in data.ignore") from None


def as_categories(block: Block, name: str) -> pa.Array:
    """Case does not matter, every kind of gap is the one category "", and 3.0 is 3."""
    text = pc.replace_substring_regex(pc.utf8_lower(as_text(block, name)), r"^(-?\d+)[.,]0$", r"\1")
    gaps = pa.array([word for word in MISSING_WORDS if word != "na"])  # which is also a place
    return pc.if_else(pc.is_in(text, gaps), "", text)


def _as_numerals(block: Block, name: str) -> pa.Array:
    """Without spaces or apostrophes between thousands, and with a plain minus."""
    text = pc.utf8_lower(pc.utf8_normalize(as_text(block, name), "NFKD"))
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    return pc.replace_substring_regex(text, r"[ '\x{2019}](\d{3})\b", r"\1")


def as_numbers(block: Block, name: str, mark: str) -> NDArray[np.float64]:
    """Gaps are NaN."""
    cells = block.column(name)
    if not is_typed_number(cells):
        text = _as_numerals(block, name)
        gaps = pc.is_in(text, NUMBER_GAPS)
        readable = pc.or_(gaps, pc.match_substring_regex(text, NUMBERS[mark]))
        if (stray := pc.index(readable, False).as_py()) >= 0:
            raise TitheError(
                f"{block.place(stray)}: {name} holds numbers, but {cells[stray].as_py()!r} is not one. "
                "Mend it, or list the column in data.categorical or data.ignore"
            )
        plain = pc.replace_substring(pc.replace_substring(text, OTHER_MARK[mark], ""), ",", ".")
        cells = pc.if_else(gaps, None, plain)
    values: NDArray[np.float64] = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if len(huge := np.flatnonzero(np.abs(values) > np.finfo(np.float32).max)):
        raise TitheError(f"{block.place(huge[0])}: {name} is infinite, or too large")
    return values


@dataclass
class Profile:
    """What a pass over a column has shown."""

    filled: int = 0
    numbers: int = 0
    only_with: dict[str, int] = field(default_factory=lambda: dict.fromkeys(NUMBERS, 0))  # by decimal mark
    unclear: str | None = None  # the first such as 1,234, which reads either way
    categories: set[Any] = field(default_factory=set)

    @property
    def numeric(self) -> bool:
        return 2 * self.numbers >= self.filled

    def add(self, block: Block, name: str) -> None:
        if len(self.categories) <= MOST_CATEGORIES:
            self.categories.update(as_categories(block, name).unique().to_pylist())
        if is_typed_number(block.column(name)):
            return
        text = _as_numerals(block, name)
        text = text.filter(pc.invert(pc.is_in(text, NUMBER_GAPS)))
        point, comma = (pc.match_substring_regex(text, NUMBERS[mark]) for mark in ".,")
        self.filled += len(text)
        self.numbers += pc.or_(point, comma).true_count
        self.only_with["."] += pc.and_not(point, comma).true_count
        self.only_with[","] += pc.and_not(comma, point).true_count
        unclear = text.filter(pc.and_(pc.and_(point, comma), pc.match_substring_regex(text, "[.,]")))
        self.unclear = self.unclear or (unclear[0].as_py() if len(unclear) else None)


def decimal_marks(profiles: dict[str, Profile], separator: str, origin: str) -> dict[str, str]:
    """Each column's own evidence decides, then that of the whole file, and then its separator."""
    numeric = [profile for profile in profiles.values() if profile.numeric]
    used = [mark for mark in NUMBERS if any(profile.only_with[mark] for profile in numeric)]

    def mark_of(name: str, profile: Profile) -> str:
        if any(profile.only_with.values()):
            return max(NUMBERS, key=profile.only_with.__getitem__)
        if len(used) == 1:
            return used[0]
        unclear = profile.unclear or ""
        if not profile.numeric or "," not in unclear or separator == ",":
            return "."
        if separator == ";":
            return ","
        raise TitheError(f"{origin}: in {name}, the comma of {unclear} may mark decimals or thousands")

    return {name: mark_of(name, profile) for name, profile in profiles.items()}
