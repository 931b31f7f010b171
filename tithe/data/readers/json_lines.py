"""JSON Lines: an object on each line. A key that an object lacks is a gap."""

import json
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from tithe.data.cells import Block, blocks_of_rows, folded
from tithe.data.readers.delimited import open_text
from tithe.data.readers.header import Wanted
from tithe.errors import TitheError


def read(path: Path, wanted: Wanted) -> Iterator[Block]:
    """Yield the file's blocks, with a column for each key."""
    spellings = {key: None for _, record in _records(path) for key in record}
    names: dict[str, str] = {}
    for key in spellings:
        names.setdefault(folded(key), key)
    column_of = {key: names[folded(key)] for key in spellings}

    def cells(line: int, record: dict[str, Any]) -> tuple[int, list[Any]]:
        if len(names) < len(spellings):
            if len(alike := {column_of[key]: value for key, value in record.items()}) < len(record):
                raise TitheError(f"{path}, line {line} has keys that differ only in case or spacing")
            record = alike
        return line, [record.get(name) for name in names.values()]

    return blocks_of_rows(str(path), list(names.values()), (cells(*each) for each in _records(path)), "line")


def _records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    with open_text(path) as text:
        for number, line in enumerate(text, 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line, parse_float=Decimal)  # so that a label 1.10 stays as written
            except (ValueError, RecursionError) as error:
                raise TitheError(
                    f"{path}, line {number} is not one JSON object: {getattr(error, 'msg', error)}"
                ) from None
            if not isinstance(record, dict):
                raise TitheError(
                    f"{path}, line {number} is not one JSON object, but a {type(record).__name__}"
                )
            yield number, record
