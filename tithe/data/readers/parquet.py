"""Parquet files, with the class names that Hugging Face keeps in their metadata."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetFile, read_schema

from tithe.data.cells import BLOCK_CELLS, Block, Cells, folded
from tithe.data.readers.header import Wanted

IMAGE_ROWS = 256


def read(path: Path, wanted: Wanted, images: bool = False) -> Iterator[Block]:
    """Yield the file's blocks. Image columns are read only if asked for."""
    with ParquetFile(path) as file:
        pictures = image_columns(path)
        names = [name for name in file.schema_arrow.names if images or name not in pictures]
        rows = IMAGE_ROWS if images else max(8192, BLOCK_CELLS // max(len(names), 1))
        first = 0
        for batch in file.iter_batches(rows, columns=names if pictures else None):
            if len(batch):
                yield _block(path, batch, first)
            first += len(batch)


def _block(path: Path, batch: pa.RecordBatch, first: int) -> Block:
    columns = batch.columns
    return Block(
        str(path),
        batch.schema.names,
        len(batch),
        lambda at: Cells(columns[at]),
        lambda row: f"row {first + row}",
    )


def holds_images(kind: pa.DataType) -> bool:
    """Return whether a column's type is that of encoded images."""
    return bool(pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0)


def image_columns(path: Path) -> list[str]:
    """Return the names of the file's image columns."""
    return [each.name for each in read_schema(path) if holds_images(each.type)]


def class_names(path: Path, column: str) -> list[str]:
    """Return the names of a `ClassLabel` column's numbers, if any. A repeated name gets its number."""
    metadata = (read_schema(path).metadata or {}).get(b"huggingface", b"{}")
    features = json.loads(metadata).get("info", {}).get("features", {})
    feature = next((each for name, each in features.items() if folded(name) == folded(column)), None)
    names = [str(name).strip() for name in feature.get("names", [])] if isinstance(feature, dict) else []
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names)]
