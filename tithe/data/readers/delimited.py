"""CSV and other delimited text, compressed or not."""

import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tithe.data.cells import Block, Cells, blocks_of_rows
from tithe.data.readers.header import HEAD_ROWS, Header, Wanted, find_header, fitted_rows, no_header
from tithe.data.readers.suffixes import COMPRESSIONS
from tithe.errors import TitheError

SEPARATORS = ",;\t|"
BLOCK_ROWS = 8192  # at least, or the work for each column would outweigh that for its cells
MIN_BLOCK_BYTES, MAX_BLOCK_BYTES = 2**24, 2**28

Record = tuple[int, list[str]]  # its first line, and its cells


class _IrregularError(Exception):
    """Arrow would refuse or misread some rows, and names no line."""


def open_text(path: Path) -> io.TextIOWrapper:
    """Open a UTF-8 file, which may be compressed."""
    return io.TextIOWrapper(_open_bytes(path), "utf-8-sig", newline="")


def _open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, COMPRESSIONS.get(path.suffix.lower()))


def read(path: Path, wanted: Wanted) -> Iterator[Block]:
    """Yield a text table's blocks: by Arrow while its rows are regular, and then by the csv module."""
    csv.field_size_limit(2**31 - 1)
    separator, header, head = _layout(path, wanted)
    done = 0
    try:
        for block in _regular_blocks(path, separator, header, head[header.rows_above_data :]):
            done += block.rows
            yield block
    except (pa.ArrowInvalid, _IrregularError):
        records = itertools.islice(_records(path, separator), header.rows_above_data + done, None)
        rows = fitted_rows(str(path), "line", header.names, records)
        yield from blocks_of_rows(str(path), header.names, rows, "line", separator)


def _layout(path: Path, wanted: Wanted) -> tuple[str, Header, list[Record]]:
    """The separator that gives the widest header, that header, and the first records."""
    with open_text(path) as text:
        top = "".join(itertools.islice(text, HEAD_ROWS))
    heads = {
        separator: list(itertools.islice(_records(path, separator, check_quotes=False), HEAD_ROWS))
        for separator in SEPARATORS
        if separator in top or separator in ",\t"  # a lone column may hold commas
    }
    rows = {each: [[cell.strip() for cell in cells] for _, cells in head] for each, head in heads.items()}
    found = {separator: header for separator in rows if (header := find_header(rows[separator], wanted))}
    if not found:
        likeliest = max(rows.values(), key=lambda each: sorted(map(len, each or [[]]))[len(each) // 2])
        raise no_header(str(path), likeliest, wanted)

    def fit(separator: str) -> tuple[int, int]:
        width = len(found[separator].names)
        return width, sum(len(row) == width for row in rows[separator])

    separator = max(found, key=fit)
    return separator, found[separator], heads[separator]


def _records(path: Path, separator: str, check_quotes: bool = True) -> Iterator[Record]:
    """The filled rows, one at a time."""
    with open_text(path) as text:
        lines, copies = itertools.tee(text)
        reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
        for cells in reader:
            own = list(itertools.islice(copies, reader.line_num - line + 1))
            if check_quotes and (len(own) > 1 or (cells and cells[-1].endswith(("\n", "\r")))):
                try:
                    next(csv.reader(own, delimiter=separator, skipinitialspace=True, strict=True))
                except csv.Error:
                    raise TitheError(f"{path}, line {line}: a quotation mark is not closed") from None
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1


def _regular_blocks(path: Path, separator: str, header: Header, first_rows: list[Record]) -> Iterator[Block]:
    if not first_rows or len(first_rows[0][1]) < len(header.names):
        raise _IrregularError
    line, cells = first_rows[0]
    size = min(max(BLOCK_ROWS * len(separator.join(cells)), MIN_BLOCK_BYTES), MAX_BLOCK_BYTES)
    keys = list(map(str, range(len(cells))))
    reader = arrow_csv.open_csv(
        _open_bytes(path),
        arrow_csv.ReadOptions(skip_rows=line - 1, column_names=keys, block_size=size),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(keys, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    skipped = header.rows_above_data
    with reader:
        for batch in reader:
            columns = _filled_rows(batch, len(header.names)).columns
            if len(columns[0]):
                yield _block(path, separator, header, columns, skipped)
            skipped += len(columns[0])


def _block(path: Path, separator: str, header: Header, columns: list[pa.Array], skipped: int) -> Block:
    def locate(row: int) -> str:
        return f"line {next(itertools.islice(_records(path, separator), skipped + row, None))[0]}"

    return Block(str(path), header.names, len(columns[0]), lambda at: Cells(columns[at]), locate, separator)


def _filled_rows(batch: pa.RecordBatch, named: int) -> pa.RecordBatch:
    blank = np.ones(len(batch), bool)
    for position, column in enumerate(batch.columns):
        content = (column.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
        spaced_quote = b'"' in content and pc.any(pc.match_substring_regex(column, '^ +"')).as_py()
        # A line break in a cell may be a quotation mark that was never closed.
        if b"\n" in content or b"\r" in content or spaced_quote or (position >= named and content.strip()):
            raise _IrregularError
        if blank.any():
            empty = pc.equal(pc.utf8_trim_whitespace(column.fill_null("")), "")
            blank &= empty.to_numpy(zero_copy_only=False)
    return batch.filter(pa.array(~blank)) if blank.any() else batch
