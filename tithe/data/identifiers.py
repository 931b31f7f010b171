"""Telling the columns that name or number rows from those that measure something.

An identifier teaches nothing, and in a table that was sorted by its label it gives the label away.
"""

import re

import numpy as np

from tithe.data.profiles import Profile
from tithe.data.split_names import words_of

ROW_NUMBERS = r"|id|index|unnamed: 0|__index_level_\d+__"
COMPACT_DATE = r"(19|20)\d\d[01]\d[0-3]\d"
ID_WORDS = {"id", "uid", "uuid", "guid"}
SERIAL_WORDS = {"no", "nr", "num", "number", "key", "code", "ref", "reference", "index", "idx", "serial"}
ENTITY_WORDS = {"row", "record", "account", "customer", "client", "member", "employee", "patient", "user"}
ENTITY_WORDS |= {"subject", "invoice", "order", "ticket", "policy", "transaction"}
TIME_WORDS = {"t", "ts", "time", "timestamp", "datetime", "date", "epoch", "unix", "at", "created", "updated"}
TIME_WORDS |= {"year", "month", "week", "day", "days", "hour", "hours", "minute", "minutes", "seconds", "age"}
# By ticks in a second: Unix times from 2000 to 2100, and a spreadsheet's days from 1970.
TIME_SPANS = {ticks: (9.5e8 * ticks, 4.1e9 * ticks) for ticks in (1, 1e3, 1e6, 1e9)} | {
    1 / 86_400: (25_569, 73_051)
}
FEWEST_ROWS = 20
FEWEST_IN_SEQUENCE, MAX_REPEATS = 100, 10  # different numbers, and how often each may be there
DISTINCT_SHARE = 0.95  # a few rows may be there twice
SORTED_SPREAD, SHUFFLED_SPREAD = 20, 2  # a serial number's range, in rows


def is_named_id(name: str) -> bool:
    """Return whether a column's name, such as `store_id`, says that its numbers are names."""
    words = words_of(name)
    numbered = len(words) > 1 and words[-2] in ENTITY_WORDS and words[-1] in SERIAL_WORDS
    return numbered or bool(ID_WORDS.intersection(words[:1] + words[-1:]))


def is_named_time(name: str) -> bool:
    """Return whether a column's name says that it holds times."""
    return bool(TIME_WORDS.intersection(words_of(name)))


def ticks_a_second(profile: Profile) -> float:
    """Return how many make a second, if the numbers could be Unix times or a sheet's dates; else 0."""
    return next(
        (ticks for ticks, (low, high) in TIME_SPANS.items() if low <= profile.low <= profile.high <= high), 0
    )


def numbers_the_rows(name: str, profile: Profile) -> bool:
    """Return whether whole numbers give each row its own, in sequence or under a name that says so."""
    if profile.fractions or profile.units or profile.unclear_number or profile.numbers < FEWEST_ROWS:
        return False
    spread = (profile.high - profile.low + 1) / profile.numbers
    if spread < 1 / MAX_REPEATS or is_named_time(name):
        return False
    values = profile.sample.numerals.values
    values = values[~np.isnan(values)]
    named = name.endswith("#") or bool((SERIAL_WORDS | ENTITY_WORDS).intersection(words_of(name)[-1:]))
    steps = np.diff(values)
    counting = np.mean((steps == 0) | (steps == 1)) >= DISTINCT_SHARE if len(steps) else False
    if not (named or counting or not profile.unsorted or DISTINCT_SHARE / 2 <= spread <= SHUFFLED_SPREAD):
        return False
    distinct = np.unique(values)
    unique = len(distinct) >= DISTINCT_SHARE * len(values)
    if named and unique:
        return True
    if ticks_a_second(profile) >= 1 or all(
        re.fullmatch(COMPACT_DATE, f"{each:.0f}") for each in distinct[:100]
    ):
        return False
    if counting and len(distinct) >= max(FEWEST_IN_SEQUENCE, len(values) / MAX_REPEATS):
        return True
    return unique and (spread <= SORTED_SPREAD or len(np.unique(np.diff(distinct))) == 1)
