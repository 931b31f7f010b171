"""What a pass over a column shows: how many cells are numbers or dates, and how they are written."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tithe.data.cells import Cells


@dataclass
class Profile:
    """Counts of what a column's cells can be read as."""

    sample: Cells  # the first block's
    rows: int = 0
    filled: int = 0
    numbers: int = 0
    dates: int = 0
    fractions: int = 0  # under either decimal mark
    unsorted: int = 0  # blocks whose numbers ever fall
    hundreds: int = 0  # numbers of three digits beside unclear ones, which suggest thousands marks
    low: float = math.inf
    high: float = -math.inf
    proofs: Counter[str] = field(default_factory=Counter)  # cells that fit one decimal mark or date order
    units: Counter[str] = field(default_factory=Counter)
    unclear_number: str = ""  # the first such as 1,234
    unclear_date: str = ""  # or 01/02/2024

    @classmethod
    def of(cls, cells: Cells) -> "Profile":
        """Profile one block's cells."""
        numerals = cells.numerals
        found = ~np.isnan(numerals.values)
        values = numerals.values if found.all() else numerals.values[found]
        profile = cls(cells, len(found), len(found) - np.count_nonzero(numerals.gaps), len(values))
        if len(values):
            profile.low, profile.high, profile.proofs = values.min(), values.max(), numerals.proofs
            profile.fractions = np.count_nonzero(
                (numerals.values != np.rint(numerals.values)) & found & ~numerals.unclear
            )
            profile.unsorted = int((values[1:] < values[:-1]).any())
            if numerals.units is not None:
                profile.units.update(numerals.units[found & (numerals.units != "")].tolist())
            if numerals.unclear.any() and not profile.proofs:
                profile.unclear_number = cells.text(int(numerals.unclear.argmax()))
                profile.hundreds = np.count_nonzero((np.abs(values) >= 100) & ~numerals.unclear[found])
        if profile.numbers < profile.filled and (dates := np.count_nonzero(cells.dates.readable)):
            profile.dates = dates
            profile.proofs += cells.dates.proofs
            if cells.dates.unclear.any():
                profile.unclear_date = cells.text(int(cells.dates.unclear.argmax()))
        return profile

    def __add__(self, other: "Profile") -> "Profile":
        counts = (
            "rows",
            "filled",
            "numbers",
            "dates",
            "fractions",
            "unsorted",
            "hundreds",
            "proofs",
            "units",
        )
        return Profile(
            self.sample if self.filled else other.sample,
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            unclear_number=self.unclear_number or other.unclear_number,
            unclear_date=self.unclear_date or other.unclear_date,
            **{name: getattr(self, name) + getattr(other, name) for name in counts},
        )

    def proved(self, formats: Sequence[str]) -> str | None:
        """Return which of the formats most cells need, if any do."""
        best = max(formats, key=self.proofs.__getitem__)
        return best if self.proofs[best] else None

    @property
    def unit(self) -> str:
        """The currency or unit of the column, if more than a few stray cells have one."""
        unit, count = self.units.most_common(1)[0] if self.units else ("", 0)
        return unit if 4 * count > self.numbers else ""

    @cached_property
    def variety(self) -> int:
        """How many different cells the sample has."""
        return len(self.sample.distinct[0])
