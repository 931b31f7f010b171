"""The formats that hold a table, by their suffixes."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa

from tithe.data.cells import Block
from tithe.data.readers.header import Wanted
from tithe.data.readers.suffixes import TABLES, TEXT, suffix_of
from tithe.data.tables import Table
from tithe.errors import TitheError

KEPT_BYTES = 2**28  # smaller tables stay in memory between the passes over them
USUAL_COMPRESSION = 8

Read = Callable[[Path, Wanted], Iterator[Block]]


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Name the file in whatever its library raises."""
    try:
        yield
    except UnicodeError:
        raise TitheError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (OSError, pa.ArrowException) as error:
        raise TitheError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def blocks(read: Read, path: Path, wanted: Wanted) -> Iterator[Block]:
    """Yield a file's blocks, naming the file in any error."""
    with reading(path):
        yield from read(path, wanted)


def open_tables(paths: Sequence[Path], wanted: Wanted) -> dict[Path, Table]:
    """Return each file's table. They stay in memory if they are small together."""
    size = 0
    for path in paths:
        with reading(path):
            size += path.stat().st_size * (1 if path.suffix.lower() in TEXT else USUAL_COMPRESSION)
    return {path: Table(partial(blocks, _reader(path), path, wanted), size <= KEPT_BYTES) for path in paths}


def _reader(path: Path) -> Read:
    read: Read = importlib.import_module(f"{__package__}.{TABLES.get(suffix_of(path), 'delimited')}").read
    return read
