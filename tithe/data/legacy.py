"""How releases up to 0.4 read a source. Their studies resume, and their models predict, by these rules."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from tithe.data.cells import Block, Cells, fold_values, folded
from tithe.data.dataset import Column
from tithe.data.identifiers import ROW_NUMBERS
from tithe.data.labels import MISSING_WORDS
from tithe.data.profiles import Profile
from tithe.errors import TitheError

if TYPE_CHECKING:
    from tithe.data.tables import Table

_GAPS = pa.array([word for word in MISSING_WORDS if word != "na"])


def categories(cells: Cells) -> pa.Array:
    """Return the different cells folded, with gaps as ""."""
    text = fold_values(cells.distinct[0])
    return pc.if_else(pc.is_in(text, _GAPS), "", text)


def decimal_marks(profiles: Mapping[str, Profile], block: Block | None) -> dict[str, str]:
    """Choose columns' decimal marks: by their own cells, then by the file's, then by its separator."""
    used = {mark for profile in profiles.values() for mark in ".," if profile.proofs[mark]}

    def mark_of(name: str, profile: Profile) -> str:
        if proved := profile.proved(".,") or (len(used) == 1 and next(iter(used))):
            return proved
        if "," not in profile.unclear_number or not block or block.separator == ",":
            return "."
        if block.separator == ";":
            return ","
        raise TitheError(
            f"{block.origin}: in {name}, the comma of {profile.unclear_number} may mark decimals or thousands"
        )

    return {name: mark_of(name, profile) for name, profile in profiles.items()}


def columns(
    names: Sequence[str], categorical: Sequence[str], training: Sequence["Table"]
) -> tuple[Column, ...]:
    """Describe every column but the row numbers: as numbers if half its cells are, or else as categories."""
    declared, found = set(map(folded, categorical)), []
    for name in names:
        profiles = [table.profiles[name] for table in training]
        if folded(name) not in declared and re.fullmatch(ROW_NUMBERS, folded(name)):
            continue
        if folded(name) not in declared and all(2 * _plain_numbers(each) >= each.filled for each in profiles):
            found.append(Column(name=name))
            continue
        blocks = (block for table in training for block in table.blocks())
        values = {value for block in blocks for value in categories(block.column(name)).to_pylist()}
        found.append(Column(name=name, categories=sorted(values)))
    return tuple(found)


def target(name: str, training: Sequence["Table"]) -> Column:
    """Describe the label's column. Labels that are all numbers are read as numbers, also for classes."""
    profiles = (table.profiles[name] for table in training)
    numeric = all(_plain_numbers(each) == each.filled for each in profiles)
    return Column(name=name) if numeric else Column(name=name, categories=[])


def numeric_labels(cells: Cells, numbers: Sequence[float]) -> list[Any]:
    """Return the labels as numbers. Digits alone are integers, which a fingerprint tells from floats."""
    if pa.types.is_integer(cells.array.type):
        return list(cells.array.to_pylist())
    if not cells.is_text:
        return list(numbers)
    texts = cells.distinct[0].take(cells.distinct[1]).to_pylist()
    return [
        int(text) if text.isdecimal() and len(text) < 19 else number
        for text, number in zip(texts, numbers, strict=True)
    ]


def _plain_numbers(profile: Profile) -> int:
    return profile.numbers - profile.units.total()
