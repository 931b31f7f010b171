"""Parquet files, with the class names that Hugging Face keeps in their metadata."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from tithe.data.cells import BLOCK_CELLS, Block, Cells, folded
from tithe.data.readers.header import Wanted

IMAGE_ROWS = 256


def read(path: Path, wanted: Wanted, images: bool = False) -> Iterator[Block]:
    """Yield the file's blocks. Image columns are read only if asked for."""
    with ParquetFile(path) as file:
        pictures = image_columns(schema := file.schema_arrow)
        names = [name for name in schema.names if images or name not in pictures]
        rows = IMAGE_ROWS if images else max(8192, BLOCK_CELLS // max(len(names), 1))
        first = 0
        for batch in file.iter_batches(rows, columns=names if pictures else None):
            if len(batch):
                yield as_block(str(path), batch, first, schema)
            first += len(batch)


def as_block(origin: str, batch: pa.RecordBatch, first: int, schema: pa.Schema) -> Block:
    """Return a batch that begins at its file's row `first` as a block."""
    columns = batch.columns
    return Block(
        origin,
        batch.schema.names,
        len(batch),
        lambda at: Cells(columns[at]),
        lambda row: f"row {first + row}",
        schema=schema,
    )


def holds_images(kind: pa.DataType) -> bool:
    """Return whether a column's type is that of encoded images."""
    return bool(pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0)


def image_columns(schema: pa.Schema | None) -> list[str]:
    """Return the names of the image columns. Other formats, which have no schema, have none."""
    return [each.name for each in schema or () if holds_images(each.type)]


def class_names(schema: pa.Schema, column: str) -> list[str]:
    """Return the names of a `ClassLabel` column's numbers, if any. A repeated name gets its number."""
    metadata = (schema.metadata or {}).get(b"huggingface", b"{}")
    features = json.loads(metadata).get("info", {}).get("features", {})
    feature = next((each for name, each in features.items() if folded(name) == folded(column)), None)
    names = [str(name).strip() for name in feature.get("names", [])] if isinstance(feature, dict) else []
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names)]
