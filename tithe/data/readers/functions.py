"""A function of the user's that returns torch Datasets."""

import inspect
import itertools
import random
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tithe.data.arrays import conformed, layout_of
from tithe.data.dataset import Rules
from tithe.data.labels import checked_label
from tithe.data.pictures import read_pictures
from tithe.data.sources import Chunk, DataModuleError, Decoded, Layout, Source
from tithe.data.split_names import SPLITS, split_named
from tithe.errors import TitheError
from tithe.user_code import find_function

CHUNK_ROWS = 64
PADDING = 0


def locate(source: Source) -> list[Path]:
    """Return no files, since the function finds its own."""
    return []


def read(source: Source, files: list[Path]) -> Decoded:
    """Call the user's function, and decode the Datasets that it returns."""
    import torch

    for seed in (torch.manual_seed, np.random.seed, random.seed):  # so that every node decodes the same rows
        seed(0)
    function = find_function(source.name)
    try:
        inspect.signature(function).bind()
    except TypeError:
        raise DataModuleError(source.name) from None
    if hasattr(returned := function(), "train_dataloader"):
        raise DataModuleError(source.name)
    datasets = _by_split(returned, source)
    parts = {part: partial(_items, dataset, f"{source.name}, {part}") for part, dataset in datasets.items()}
    place, first, _ = next(parts["train"](), ("", None, None))
    if not place:
        raise TitheError(f"{source.name} has no train rows")
    if isinstance(first, Image.Image):
        return read_pictures(source, dict(parts))
    sample = _as_array(first, place)
    pixel_types = [np.uint8] if source.rules == Rules.LEGACY else [np.uint8, np.uint16]
    if sample.dtype in pixel_types and sample.ndim in (2, 3):
        layout = layout_of(sample[None], source)
    elif sample.dtype.kind == "f":
        layout = Layout("tensor", sample.shape, "float32")
    elif sample.ndim == 1:
        lengths = (len(inputs) for items in parts.values() for _, inputs, _ in items())
        layout = Layout("tensor", source.like.shape if source.like else (max(lengths),), "int64")
    else:
        layout = Layout("tensor", sample.shape, "int64")
    return Decoded(layout, {part: _chunks(items(), layout) for part, items in parts.items()})


def as_row(inputs: Any, layout: Layout, place: str) -> NDArray[Any]:
    """Convert one input to a row of the layout. Token ids are padded on the right."""
    row = _as_array(inputs, place)
    if layout.kind == "image" and row.ndim in (2, 3):
        row = conformed(_at_depth(row, layout.bits, place)[None], layout)[0]
    elif layout.dtype == "int64" and row.dtype.kind == "f" and row.size:
        raise TitheError(f"{place}: the input holds fractions, where the others hold whole numbers")
    elif layout.dtype == "int64" and row.ndim == len(layout.shape) == 1 and len(row) < layout.shape[0]:
        row = np.pad(row, (0, layout.shape[0] - len(row)), constant_values=PADDING)
    if row.shape != layout.shape:
        raise TitheError(f"{place}: the input has the shape {row.shape}, where {layout.shape} is needed")
    if not np.isfinite(row).all():
        raise TitheError(f"{place}: the input is not finite")
    return row.astype(layout.dtype, copy=False)


def _at_depth(pixels: NDArray[Any], bits: int, place: str) -> NDArray[Any]:
    if bits == 8 and pixels.size and (pixels.dtype.kind == "f" or pixels.min() < 0 or pixels.max() > 255):
        raise TitheError(
            f"{place}: the pixels must be whole numbers from 0 to 255, as in training, "
            f"and are {pixels.dtype} from {pixels.min():g} to {pixels.max():g}"
        )
    return pixels * np.float32(257) if bits == 16 and pixels.dtype == np.uint8 else pixels


def _by_split(returned: Any, source: Source) -> dict[str, Any]:
    if isinstance(returned, tuple) and len(returned) in (2, 3):
        returned = dict(zip(("train", "test") if len(returned) == 2 else SPLITS, returned, strict=True))
    if not isinstance(returned, Mapping):
        returned = {"train": returned}
    found = {
        split: dataset
        for split in SPLITS
        for key, dataset in returned.items()
        if split_named(str(key)) == split
        and (hasattr(dataset, "__getitem__") or hasattr(dataset, "__iter__"))
    }
    if len(found) != len(returned) or "train" not in found or (source.like and len(found) > 1):
        several = (
            "" if source.like else ", (train, test), or a dict with train and any of validation and test"
        )
        raise TitheError(f"{source.name} must return a Dataset{several}")
    return found


def _items(dataset: Any, name: str) -> Iterator[tuple[str, Any, Any]]:
    from torch.utils.data import DataLoader, IterableDataset

    if isinstance(dataset, DataLoader | Iterator):
        raise TitheError(f"{name}: return the Dataset itself, not a {type(dataset).__name__}")
    iterable = isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__")
    for index, item in enumerate(dataset if iterable else (dataset[row] for row in range(len(dataset)))):
        place = f"{name} item {index}"
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise TitheError(
                f"{place} must be a pair of one input and its label, and is a {type(item).__name__}"
            )
        inputs, label = item
        if hasattr(label, "reshape") and len(label.reshape(-1)) == 1:
            label = label.item()
        yield place, inputs, checked_label(label, place)


def _as_array(inputs: Any, place: str) -> NDArray[Any]:
    try:
        array = np.asarray(inputs.detach().cpu() if hasattr(inputs, "detach") else inputs)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise TitheError(
            f"{place}: the input must be one tensor, array or image, not a {type(inputs).__name__}"
        )
    return array


def _chunks(items: Iterator[tuple[str, Any, Any]], layout: Layout) -> Iterator[Chunk]:
    rows = ((as_row(inputs, layout, place).copy(), label) for place, inputs, label in items)
    while chunk := list(itertools.islice(rows, CHUNK_ROWS)):
        yield Chunk(np.stack([inputs for inputs, _ in chunk]), [label for _, label in chunk])
