"""Images in Parquet files, laid out as Hugging Face data sets are."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from tithe.data.labels import checked_label
from tithe.data.pictures import read_pictures
from tithe.data.sheets import folded, opened_parquet
from tithe.data.sources import Decoded, Source
from tithe.errors import TitheError


def has_images(path: Path) -> bool:
    with opened_parquet(path) as file:
        return bool(_image_columns(file.schema_arrow))


def read(source: Source, parts: dict[str, list[Path]]) -> Decoded:
    return read_pictures(source, {name: partial(_rows, files, source.label) for name, files in parts.items()})


def _rows(files: list[Path], label_column: str | None) -> Iterator[tuple[str, bytes, Any]]:
    for path in files:
        with opened_parquet(path) as file:
            columns = _columns(file.schema_arrow, path, label_column)
            records = (
                record for batch in file.iter_batches(256, columns=columns) for record in batch.to_pylist()
            )
            for row, record in enumerate(records):
                image, label = (record[column] for column in columns)
                place = f"{path}, row {row}"
                if label == -1:
                    raise TitheError(f"{place}: the label -1 marks an unlabelled image")
                yield place, (image or {}).get("bytes") or b"", checked_label(label, place)


def _image_columns(schema: pa.Schema) -> list[str]:
    return [
        each.name
        for each in schema
        if pa.types.is_struct(each.type) and each.type.get_field_index("bytes") >= 0
    ]


def _columns(schema: pa.Schema, path: Path, label: str | None) -> list[str]:
    images = _image_columns(schema)
    if len(images) != 1:
        raise TitheError(f"{path} needs one image column, a struct with `bytes`, and has {len(images)}")
    others = [name for name in schema.names if name not in images]
    labels = [name for name in others if folded(name) in ([folded(label)] if label else ["label", "labels"])]
    if not label and not labels:
        labels = others
    if len(labels) != 1:
        raise TitheError(
            f"{path}: set data.label to the label column; the columns are {', '.join(schema.names)}"
        )
    return [*images, *labels]
