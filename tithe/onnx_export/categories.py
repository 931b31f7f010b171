"""Regular expressions that find a cell's category as the table readers do.

ONNX's own lower-casing needs a locale that many machines lack, and it has nothing to trim text with.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from tithe.data import legacy
from tithe.data.cells import CATEGORY_GAPS, Cells
from tithe.data.dataset import Rules

SPACES = r"[\t-\r\x1c-\x1f\x85\pZ]*"
CASED = (*range(0xD800), *range(0xE000, 0x20000))  # all the characters that may have a lower case


def bit_patterns(categories: Sequence[str], rules: Rules) -> list[str]:
    """Return a pattern for each bit of a category's number, counted from 1, that matches where it is set.

    So ten patterns tell a thousand categories apart, and a new one gets 0.
    """
    patterns = [
        "|".join(_pattern(word, rules) for word in ([category] if category else _gap_words(rules)))
        for category in categories
    ]
    return [
        f"{SPACES}(?:{'|'.join(each for at, each in enumerate(patterns, 1) if at >> bit & 1)}){SPACES}"
        for bit in range(len(categories).bit_length())
    ]


def _gap_words(rules: Rules) -> list[str]:
    cells = Cells(CATEGORY_GAPS)
    read = legacy.categories(cells) if rules == Rules.LEGACY else cells.categories
    return list(cells.distinct[0].filter(pc.equal(read, "")).to_pylist())


def _pattern(word: str, rules: Rules) -> str:
    fraction = "(?:[.,]0)?" if re.fullmatch("-?[0-9]+", word) else ""
    return "".join(_letter(each, rules) for each in word) + fraction


@cache
def _letter(letter: str, rules: Rules) -> str:
    """In any case and, unless the rules tell them apart, with its accent as a character of its own."""
    forms = {letter, *_other_cases().get(letter, ())}
    if rules != Rules.LEGACY:
        forms |= {unicodedata.normalize("NFD", each) for each in forms}
    escaped = (
        "".join(each if each.isalnum() else rf"\x{{{ord(each):x}}}" for each in form)
        for form in sorted(forms)
    )
    return f"(?:{'|'.join(escaped)})"


@cache
def _other_cases() -> dict[str, list[str]]:
    """By PyArrow, since a pattern's own case folding would join categories that it keeps apart."""
    letters, found = list(map(chr, CASED)), defaultdict(list)
    for letter, lower in zip(letters, pc.utf8_lower(pa.array(letters)).to_pylist(), strict=True):
        if lower != letter:
            found[lower].append(letter)
    return found
