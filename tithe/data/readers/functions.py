"""A function of the user's that returns torch Datasets."""

import inspect
import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset

from tithe.data.arrays import conformed, layout_of
from tithe.data.dataset import Rules
from tithe.data.items import as_tensor, digest, has_parts, leaves, repeats_an_input, split_item, target_key
from tithe.data.labels import checked_label
from tithe.data.pictures import decode, picture_layout
from tithe.data.sources import Chunk, DataModuleError, Decoded, Layout, Source
from tithe.data.split_names import SPLITS, split_named
from tithe.data.tensor_targets import padded_to, stacked
from tithe.data.transform_seeds import seeded
from tithe.errors import TitheError
from tithe.user_code import find_function

CHUNK_ROWS = 64
PADDING = 0
PROBED_ROWS = 64  # that show what the targets are, and whether reading is random

Item = tuple[str, Any, Any]  # its place, for errors; its inputs; its target


def locate(source: Source) -> list[Path]:
    """Return no files, since the function finds its own."""
    return []


def read(source: Source, files: list[Path]) -> Decoded:
    """Call the user's function, and decode the Datasets that it returns."""
    for seed in (torch.manual_seed, np.random.seed, random.seed):  # so that every node decodes the same rows
        seed(0)
    datasets = datasets_of(source)
    parts = {part: partial(_items, dataset, source, part) for part, dataset in datasets.items()}
    layout = _layout(source, datasets)

    def chunks(items: Iterator[Item]) -> Iterator[Chunk]:
        rows = (_converted(item, layout, source) for item in items)  # at once: a Dataset may reuse its buffer
        while chunk := list(itertools.islice(rows, CHUNK_ROWS)):
            yield _joined(chunk, layout)

    varies = partial(_varies, datasets, source)
    return Decoded(layout, {part: chunks(items()) for part, items in parts.items()}, varies=varies)


def datasets_of(source: Source) -> dict[str, Any]:
    """Call the user's function, and return its Datasets by split."""
    function = find_function(source.name)
    try:
        inspect.signature(function).bind()
    except TypeError:
        raise DataModuleError(source.name) from None
    if hasattr(returned := function(), "train_dataloader"):
        raise DataModuleError(source.name)
    datasets = _by_split(returned, source)
    for part, dataset in datasets.items():
        if isinstance(dataset, DataLoader | Iterator):
            raise TitheError(
                f"{source.name}, {part}: return the Dataset itself, not a {type(dataset).__name__}"
            )
    return datasets


def is_indexed(dataset: Any) -> bool:
    """Return whether a Dataset's rows can be read by their numbers."""
    return hasattr(dataset, "__len__") and not isinstance(dataset, IterableDataset)


def read_item(item: Any, source: Source, part: str, index: int) -> Item:
    """Take an item apart."""
    place = f"{source.name}, {part} item {index}"
    return place, *split_item(item, place, source.label)


def as_chunk(items: Sequence[Item], layout: Layout, source: Source) -> Chunk:
    """Convert items to rows as the cache holds them."""
    return _joined([_converted(item, layout, source) for item in items], layout)


def targets_of(items: Sequence[Item], layout: Layout) -> NDArray[Any]:
    """Return the items' targets, padded to the largest."""
    return _stacked_targets([_target(target, layout, place) for place, _, target in items], layout)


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


def _raw_items(dataset: Any) -> Iterator[Any]:
    return (dataset[row] for row in range(len(dataset))) if is_indexed(dataset) else iter(dataset)


def _items(dataset: Any, source: Source, part: str) -> Iterator[Item]:
    return (read_item(item, source, part, index) for index, item in enumerate(_raw_items(dataset)))


def _layout(source: Source, datasets: dict[str, Any]) -> Layout:
    def all_items() -> Iterator[Item]:
        return (item for part, each in datasets.items() for item in _items(each, source, part))

    if not (firsts := list(itertools.islice(_raw_items(datasets["train"]), 1))):
        raise TitheError(f"{source.name} has no train rows")
    place, first, target = read_item(firsts[0], source, "train", 0)
    if has_parts(first) and source.rules != Rules.LEGACY:
        keys = tuple(sorted(map(str, first))) if isinstance(first, Mapping) else ()
        layout = Layout(
            "structured", (1, 2), "int64", keys=keys, target_key=target_key(firsts[0], place, source.label)
        )
    elif isinstance(first, Image.Image):
        layout = picture_layout(source, (item[:2] for item in all_items()))
    else:
        layout = _tensor_layout(_as_array(first, place), source, (len(item[1]) for item in all_items()))
    if isinstance(target, str) or not (
        isinstance(target, Image.Image | Sequence) or getattr(target, "ndim", 0) > 0
    ):
        return replace(layout, targets=None)
    with seeded(0):
        return replace(layout, targets=_kind_of_targets(list(itertools.islice(all_items(), PROBED_ROWS))))


def _tensor_layout(sample: NDArray[Any], source: Source, lengths: Iterator[int]) -> Layout:
    pixel_types = [np.uint8] if source.rules == Rules.LEGACY else [np.uint8, np.uint16]
    if sample.dtype in pixel_types and sample.ndim in (2, 3):
        return layout_of(sample[None], source)
    if sample.dtype.kind == "f":
        return Layout("tensor", sample.shape, "float32")
    if sample.ndim == 1:
        return Layout("tensor", source.like.shape if source.like else (max(lengths),), "int64")
    return Layout("tensor", sample.shape, "int64")


def _kind_of_targets(items: Sequence[Item]) -> Literal["any", "ids", "equal"] | None:
    pairs = [(inputs, torch.from_numpy(_target_array(target, place))) for place, inputs, target in items]
    if all(target.numel() == 1 for _, target in pairs):
        return None
    if not all(
        target.ndim == 1 and target.shape in [each.shape for each in _ids(inputs)] for inputs, target in pairs
    ):
        return "any"
    if any(target.is_floating_point() for _, target in pairs):
        return "any"
    telling = [pair for pair in pairs if (pair[1] > 1).any()]
    return "equal" if telling and all(repeats_an_input(*pair) for pair in telling) else "ids"


def _ids(inputs: Any) -> list[torch.Tensor]:
    tensors = map(as_tensor, leaves(inputs))
    return [each for each in tensors if each is not None and each.numel() and not each.is_floating_point()]


def _varies(datasets: dict[str, Any], source: Source) -> tuple[str, ...]:
    """Which of the inputs and targets differ when some rows are read twice."""

    def reading(seed: int) -> list[tuple[int, ...]]:
        with seeded(seed):
            items = (
                read_item(dataset[row], source, part, row)
                for part, dataset in datasets.items()
                if is_indexed(dataset)
                for row in np.linspace(0, len(dataset) - 1, PROBED_ROWS).astype(int).tolist()
            )
            return list(zip(*((digest(inputs), digest(target)) for _, inputs, target in items), strict=True))

    if source.rules == Rules.LEGACY:
        return ()
    readings = zip(("inputs", "targets"), reading(1), reading(2), strict=False)
    return tuple(name for name, first, second in readings if first != second)


def _converted(item: Item, layout: Layout, source: Source) -> tuple[NDArray[Any], Any]:
    place, inputs, target = item
    if layout.kind == "structured":
        row = _summary(inputs, layout, place)
    elif isinstance(inputs, Image.Image) and layout.kind == "image":
        row = decode(inputs, layout, place, source.rules)
    else:
        row = as_row(inputs, layout, place).copy()
    return row, _target(target, layout, place)


def _summary(inputs: Any, layout: Layout, place: str) -> NDArray[np.int64]:
    """What the cache keeps of several inputs: their hash, and their largest whole number."""
    keys = tuple(sorted(map(str, inputs))) if isinstance(inputs, Mapping) else ()
    if not has_parts(inputs) or keys != layout.keys:
        wanted = f"the keys {', '.join(layout.keys)}" if layout.keys else "a tuple of inputs"
        raise TitheError(f"{place} must have {wanted}, as the first item does")
    if not (found := list(leaves(inputs))):
        raise TitheError(f"{place} has no inputs beside its target")
    if not all(each is None or each.isfinite().all() for each in map(as_tensor, found)):
        raise TitheError(f"{place}: the input is not finite")
    return np.array([[digest(inputs), max((int(each.long().max()) for each in _ids(inputs)), default=-1)]])


def _target(target: Any, layout: Layout, place: str) -> Any:
    if layout.targets:
        return _target_array(target, place)
    if isinstance(target, Sequence) and not isinstance(target, str) and len(target) == 1:
        target = target[0]
    if hasattr(target, "reshape") and len(target.reshape(-1)) == 1:
        target = target.item()
    return checked_label(target, place)


def _target_array(target: Any, place: str) -> NDArray[Any]:
    tensor = as_tensor(np.array(target) if isinstance(target, Image.Image) else target)
    if tensor is None:
        raise TitheError(
            f"{place}: a target must be a number, a name or a tensor, not a {type(target).__name__}"
        )
    if not tensor.isfinite().all():
        raise TitheError(f"{place}: the target is not finite")
    if tensor.is_floating_point() and tensor.numel():
        return tensor.float().cpu().numpy().copy()
    array = tensor.long().cpu().numpy()
    return array.astype(np.int16 if np.abs(array).max(initial=0) < 2**15 else np.int64)


def _joined(rows: Sequence[tuple[NDArray[Any], Any]], layout: Layout) -> Chunk:
    return Chunk(
        np.stack([inputs for inputs, _ in rows]), _stacked_targets([each for _, each in rows], layout)
    )


def _stacked_targets(targets: Sequence[Any], layout: Layout) -> NDArray[Any]:
    if not layout.targets:
        return np.asarray(targets)
    joined = stacked([each[None] for each in targets])
    with_ids = layout.targets != "any" and layout.kind == "tensor" and joined.shape[1:] < layout.shape
    return padded_to(joined, layout.shape) if with_ids else joined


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
