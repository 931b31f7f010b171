"""Rows in memory: a DataFrame, an Arrow table, one record or several, or an array."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tithe.data.cells import Block, Cells, folded, listed
from tithe.errors import TitheError


def as_block(rows: Any, names: Sequence[str]) -> Block:
    """Convert a table in memory to one block. `names` are those of an array's columns."""
    rows = [dict(rows)] if isinstance(rows, Mapping | pd.Series) else rows
    if isinstance(rows, pd.DataFrame):
        rows = (
            rows.reset_index(allow_duplicates=True) if set(rows.index.names) - {None, *rows.columns} else rows
        )
        names, columns = list(map(str, rows.columns)), [column for _, column in rows.items()]
    elif hasattr(rows, "__arrow_c_stream__"):
        rows = pa.table(rows)
        names, columns = rows.column_names, rows.columns
    elif len(rows) and isinstance(rows[0], Mapping):
        spellings = {key: folded(str(key)) for key in {key for row in rows for key in row}}
        records = [{spellings[key]: value for key, value in row.items()} for row in rows]
        names = sorted(set(spellings.values()))
        columns = [[record.get(name) for record in records] for name in names]
    elif len(rows) and (np.ndim(rows) != 2 or np.shape(rows)[1] != len(names)):
        raise TitheError(f"the inputs must be rows with the columns {listed(names)}")
    else:
        columns = list(np.asarray(rows, None if hasattr(rows, "dtype") else object).T)
    return Block(
        "the inputs", names, len(rows), lambda at: _cells(columns[at]), lambda row: f"row {row}", ","
    )


def _cells(column: Any) -> Cells:
    if isinstance(column, pa.ChunkedArray):
        return Cells(column.combine_chunks())
    if isinstance(column, pd.Series | np.ndarray) and column.dtype.kind in "iufbMm":
        return _cells(pa.chunked_array([pa.array(column, from_pandas=True)]))
    values = pd.Series(column, dtype=object)
    return Cells.of(values.where(values.notna(), None).tolist())
