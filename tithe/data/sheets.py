"""Tables as people save them, read a block of rows at a time."""

import csv
import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from tithe.errors import TitheError

SEPARATORS = ",;\t|"
MOST_LINES_ABOVE_HEADER = 50
BLOCK_CELLS = 2**18


def folded(name: str) -> str:
    return " ".join(name.split()).casefold()


@dataclass(frozen=True)
class Block:
    origin: str  # such as "sales.csv, line"
    rows: Sequence[int]
    names: Sequence[str]
    cells: Sequence[pa.Array]
    separator: str = ""

    def place(self, index: int) -> str:
        return f"{self.origin} {self.rows[index]}"

    def column(self, name: str) -> pa.Array:
        found = [
            cells for each, cells in zip(self.names, self.cells, strict=True) if folded(each) == folded(name)
        ]
        if len(found) != 1:
            fault = f"has {len(found)} columns named" if found else "has no column"
            raise TitheError(
                f"{self.origin.rpartition(',')[0]} {fault} {name!r}; "
                f"its columns are {', '.join(self.names)[:500]}"
            )
        return found[0]


@contextmanager
def opened_parquet(path: Path) -> Iterator[ParquetFile]:
    try:
        with ParquetFile(path) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise TitheError(f"{path} cannot be read: {error}") from None


def read_blocks(path: Path, anchors: Collection[str]) -> Iterator[Block]:
    """The header of a text table is the widest line that names one of the `anchors`."""
    if path.suffix.lower() == ".parquet":
        with opened_parquet(path) as file:
            first = 0
            for batch in file.iter_batches(max(1, BLOCK_CELLS // len(file.schema_arrow))):
                yield Block(
                    f"{path}, row", range(first, first + len(batch)), batch.schema.names, batch.columns
                )
                first += len(batch)
        return
    try:
        with path.open(encoding="utf-8-sig", newline="") as text:
            yield from _text_blocks(path, text, anchors)
    except UnicodeDecodeError:
        raise TitheError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except OSError as error:
        raise TitheError(f"{path} cannot be read: {error.strerror}") from None


def _text_blocks(path: Path, text: IO[str], anchors: Collection[str]) -> Iterator[Block]:
    skipped, separator = _find_header(
        path, list(itertools.islice(text, MOST_LINES_ABOVE_HEADER + 2)), anchors
    )
    text.seek(0)
    reader = csv.reader(
        itertools.islice(text, skipped, None), delimiter=separator, skipinitialspace=True, strict=False
    )
    names = [name.strip() for name in next(reader)]
    named = max(place for place, name in enumerate(names) if name) + 1

    def rows() -> Iterator[tuple[int, list[str]]]:
        line = skipped + reader.line_num + 1
        try:
            for cells in reader:
                if "".join(cells).strip():
                    if len(cells) < named or "".join(cells[named:]).strip():
                        raise TitheError(
                            f"{path}, line {line}: {len(cells)} values, where the header names {named}"
                        )
                    if skipped + reader.line_num > line and _swallows_rows(cells, separator, named):
                        raise TitheError(f"{path}, line {line}: a quotation mark is not closed")
                    if cells[:named] == names[:named]:
                        raise TitheError(f"{path}, line {line} repeats the header")
                    yield line, cells[:named]
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            raise TitheError(f"{path}, line {line}: {error}; is a quotation mark not closed?") from None

    remaining = rows()
    while block := list(itertools.islice(remaining, max(1, BLOCK_CELLS // named))):
        lines, records = zip(*block, strict=True)
        cells = [pa.array(column, pa.string()) for column in zip(*records, strict=True)]
        yield Block(f"{path}, line", lines, names[:named], cells, separator)


def _swallows_rows(cells: list[str], separator: str, columns: int) -> bool:
    return any(line.count(separator) >= columns - 1 for cell in cells for line in cell.splitlines()[1:])


def _find_header(path: Path, lines: list[str], anchors: Collection[str]) -> tuple[int, str]:
    """Its line and its separator. A title that happens to name an anchor is not as wide as the header."""
    wanted, found = set(map(folded, anchors)), []
    filled = [(number, line) for number, line in enumerate(lines) if line.strip(SEPARATORS + " \r\n")]
    if not filled:
        raise TitheError(f"{path} is empty")

    def fields(line: str, separator: str) -> list[str]:
        try:
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise TitheError(f"{path} is not a text table: {error}") from None

    for number, line in filled:
        for separator in SEPARATORS:
            if wanted & (names := set(map(folded, fields(line, separator)))):
                found.append((-len(names - {""}), number, separator))
    if not found:
        top = max((line for _, line in filled[:5]), key=lambda line: sum(map(line.count, SEPARATORS)))
        raise TitheError(
            f"{path} has no column named {' or '.join(anchors)}; data.label names the label's column. "
            f"The header seems to be: {top.strip()[:500]}"
        )
    _, number, separator = min(found)
    return number, separator
