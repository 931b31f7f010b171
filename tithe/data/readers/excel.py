"""Excel workbooks. The table is on the one sheet that has its header."""

from collections.abc import Iterator
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from tithe.data.cells import Block, blocks_of_rows
from tithe.data.readers.header import HEAD_ROWS, Wanted, find_header, fitted_rows, no_header
from tithe.errors import TitheError


def read(path: Path, wanted: Wanted) -> Iterator[Block]:
    """Yield the blocks of a workbook's table."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            grids = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise TitheError(f"{path} cannot be read: {error}") from None
    sheets = {
        name: [(number, row) for number, row in enumerate(grid, 1) if any(str(cell).strip() for cell in row)]
        for name, grid in grids.items()
    }
    heads = {
        name: [[str(_whole(cell)).strip() for cell in row] for _, row in rows[:HEAD_ROWS]]
        for name, rows in sheets.items()
    }
    found = {name: header for name, head in heads.items() if (header := find_header(head, wanted))}
    found = {name: header for name, header in found.items() if len(header.names) > 1} or found
    if not found:
        raise no_header(str(path), max(heads.values(), key=len), wanted)
    if len(found) > 1:
        raise TitheError(
            f"{path} has tables on the sheets {' and '.join(found)}. "
            "Save each as a file of its own, and name them in data.source and data.test"
        )
    ((name, header),) = found.items()
    rows = ((number, list(map(_whole, row))) for number, row in sheets[name][header.rows_above_data :])
    return blocks_of_rows(str(path), header.names, fitted_rows(str(path), "row", header.names, rows), "row")


def _whole(cell: object) -> object:
    """A workbook holds 7 as 7.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell
