"""Images in Parquet files, laid out as Hugging Face data sets are."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from tithe.data.dataset import Images, split_off_test
from tithe.data.pictures import Pixels, decode
from tithe.data.sources import Source
from tithe.errors import TitheError

MOST_CLASSES = 100_000
SPLIT_WORDS = {"train": "train|training", "validation": "validation|valid|val|dev", "test": "test|testing"}


def locate(source: Source) -> list[Path]:
    folder = Path(source.name)
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() == ".parquet"
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not files:
        raise TitheError(f"data.source: {folder} has no .parquet files")
    return files


def read(source: Source, files: list[Path]) -> tuple[Images, Images]:
    splits = _by_split(Path(source.name), files)
    test = splits.pop("test", None) or splits.pop("validation", [])
    fitting = [path for paths in splits.values() for path in paths]
    pixels: list[Pixels] = []
    labels: list[int] = []
    fitting_rows = 0
    for path in fitting + test:
        for row, (image, label) in enumerate(_rows(path, source)):
            if pixels and image.shape[:2] != pixels[0].shape[:2]:
                sizes = f"{image.shape[1]}x{image.shape[0]}, after {pixels[0].shape[1]}x{pixels[0].shape[0]}"
                raise TitheError(f"{path}, row {row}: the images differ in size ({sizes}); set data.resize")
            pixels.append(image)
            labels.append(label)
        fitting_rows = len(labels) if path in fitting else fitting_rows
    if not fitting_rows or (test and fitting_rows == len(labels)):
        raise TitheError(f"{(test if fitting_rows else fitting)[0]} has no rows")
    shape = max(image.shape for image in pixels)  # grey images among colour ones get three channels
    stacked, classes = (
        np.stack([np.broadcast_to(image, shape) for image in pixels]),
        np.array(labels, np.int64),
    )
    first, rest = (
        Images(stacked[rows], classes[rows]) for rows in (np.s_[:fitting_rows], np.s_[fitting_rows:])
    )
    return (first, rest) if test else split_off_test(first)


def _by_split(folder: Path, files: list[Path]) -> dict[str, list[Path]]:
    """A split is named by a word in the file's name or, failing that, in its nearest folder that has one."""
    splits: dict[str, list[Path]] = {}
    for path in files:
        named = (
            split
            for part in reversed(path.relative_to(folder).parts)
            for split, words in SPLIT_WORDS.items()
            if re.search(f"(?<![a-z])({words})(?![a-z])", part.lower())
        )
        splits.setdefault(next(named, ""), []).append(path)
    if list(splits) == [""]:
        return {"train": files}
    if "" in splits:
        raise TitheError(f"{splits[''][0]} is named for none of the splits {', '.join(SPLIT_WORDS)}")
    if "train" not in splits:
        raise TitheError(f"data.source: {folder} has no train files")
    if len(parents := {str(path.parent) for path in splits["train"]}) > 1:
        raise TitheError(
            f"data.source: there are train files in {' and '.join(sorted(parents)[:2])}; name one of them"
        )
    return splits


def _rows(path: Path, source: Source) -> Iterator[tuple[Pixels, int]]:
    try:
        with ParquetFile(path) as file:
            columns = _columns(file.schema_arrow, path, source.label)
            records = (
                record for batch in file.iter_batches(256, columns=columns) for record in batch.to_pylist()
            )
            for row, record in enumerate(records):
                image, label = (record[column] for column in columns)
                if type(label) is not int or not 0 <= label < MOST_CLASSES:
                    raise TitheError(
                        f"{path}, row {row}: the label {label!r} is not a class number, counted from 0"
                    )
                try:
                    yield decode((image or {}).get("bytes") or b"", source.resize), label
                except ValueError as error:
                    raise TitheError(f"{path}, row {row}: the image cannot be read: {error}") from None
    except (pa.ArrowException, OSError) as error:
        raise TitheError(f"{path} cannot be read: {error}") from None


def _columns(schema: pa.Schema, path: Path, label: str | None) -> list[str]:
    images = [
        field.name
        for field in schema
        if pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0
    ]
    if len(images) != 1:
        raise TitheError(f"{path} needs one image column, a struct with `bytes`, and has {len(images)}")
    others = [name for name in schema.names if name not in images]
    wanted = [label.strip().lower()] if label else ["label", "labels"]
    labels = [name for name in others if name.strip().lower() in wanted]
    if not label and not labels:
        labels = others
    if len(labels) != 1:
        raise TitheError(
            f"{path}: set data.label to the label column; the columns are {', '.join(schema.names)}"
        )
    return [*images, *labels]
