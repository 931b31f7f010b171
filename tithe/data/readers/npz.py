"""NumPy archives, streamed so that they need not fit in memory."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from tithe.data.arrays import conformed, layout_of
from tithe.data.labels import checked_label
from tithe.data.sources import Chunk, Decoded, Layout, Source
from tithe.data.split_names import SPLITS, split_in, split_named
from tithe.errors import TitheError

CHUNK_VALUES = 2**20


def read(source: Source, path: Path) -> Decoded:
    """Decode the inputs and labels of an .npz archive."""
    with _opened(path) as archive:
        members = _members(path, archive.namelist(), whole=source.like is not None)
        headers = {}
        for part, (inputs, _) in members.items():
            with archive.open(inputs) as file:
                headers[part] = _header(file)
    shape, _, dtype = headers["train"]
    for part, (other, _, other_dtype) in headers.items():
        if not other or other_dtype.kind not in "biuf":
            raise TitheError(f"{path}: {members[part][0]} must be an array of numbers, not {other_dtype}")
        if other[1:] != shape[1:] or (len(shape) > 2 and (dtype == np.uint8) != (other_dtype == np.uint8)):
            raise TitheError(
                f"{path}: the {part} rows are {other_dtype} {other[1:]}, but others {dtype} {shape[1:]}"
            )
    sample = next(_blocks(path, members["train"][0]), np.empty(shape, dtype))
    layout = layout_of(sample, source)
    return Decoded(layout, {part: _chunks(path, *names, layout) for part, names in members.items()})


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise TitheError(f"{path} cannot be read: {error}") from None


def _members(path: Path, names: list[str], whole: bool) -> dict[str, tuple[str, str]]:
    found: dict[str, tuple[list[str], list[str]]] = {}
    for name in names:
        stem = name.lower().removesuffix(".npy")
        if match := re.fullmatch(r"([xy])(?:_(.+))?|(.+)_([xy])|([xy])(train|test|val)", stem):
            letter, word = match[1] or match[4] or match[5], match[2] or match[3] or match[6] or "train"
            if part := split_named(word):
                found.setdefault(part, ([], []))["xy".index(letter)].append(name)
        elif split_in(stem):  # a split that would otherwise be passed over
            found[name] = ([name], [])
    complete = all(len(each) == 1 for pair in found.values() for each in pair)
    if not complete or (len(found) != 1 if whole else "train" not in found):
        wanted = "x and y" if whole else "x and y, or x_train and y_train, and a y for each other x"
        raise TitheError(f"{path} must hold {wanted}; it holds {', '.join(names).replace('.npy', '')}")
    return {
        "train" if whole else part: (found[part][0][0], found[part][1][0]) for part in SPLITS if part in found
    }


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)  # type: ignore[no-any-return]


def _blocks(path: Path, name: str) -> Iterator[NDArray[Any]]:
    with _opened(path) as archive, archive.open(name) as file:
        shape, by_column, dtype = _header(file)
        width = math.prod(shape[1:])
        step = max(1, shape[0] if by_column else CHUNK_VALUES // max(width, 1))  # columns cannot be streamed
        for first in range(0, shape[0], step):
            count = min(step, shape[0] - first)
            values = np.frombuffer(file.read(count * width * dtype.itemsize), dtype)
            yield values.reshape(count, *shape[1:], order="F" if by_column else "C")


def _chunks(path: Path, inputs_name: str, labels_name: str, layout: Layout) -> Iterator[Chunk]:
    with (
        _opened(path) as archive,
        archive.open(inputs_name) as file,
        archive.open(labels_name) as labels_file,
    ):
        labels = _one_for_each_row(npy.read_array(labels_file, allow_pickle=False), f"{path}: {labels_name}")
        count = _header(file)[0][0]
    if len(labels) != count:
        raise TitheError(f"{path}: {inputs_name} has {count} rows, but {labels_name} has {len(labels)}")
    first = 0
    for block in _blocks(path, inputs_name):
        inputs = conformed(block, layout)
        faulty = np.isinf(inputs) if layout.kind == "table" else ~np.isfinite(inputs)
        if faulty.any():
            raise TitheError(
                f"{path}, row {first + np.argwhere(faulty)[0, 0]} of {inputs_name} is not finite"
            )
        rows = enumerate(labels[first : first + len(block)].tolist(), first)
        yield Chunk(
            inputs, [checked_label(label, f"{path}, row {row} of {labels_name}") for row, label in rows]
        )
        first += len(block)


def _one_for_each_row(labels: NDArray[Any], name: str) -> NDArray[Any]:
    labels = labels.astype(str) if labels.dtype.kind == "S" else labels
    if labels.ndim == 1 or labels.shape[1:] == (1,):
        return labels.ravel()
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        return np.asarray(labels.argmax(axis=1))
    raise TitheError(f"{name} has the shape {labels.shape}; each row needs one label, or a one-hot vector")
