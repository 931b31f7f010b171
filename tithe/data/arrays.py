"""What an array of inputs holds, by its shape: a table, images in any arrangement, or something else."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import Column, Examples, Rules, needs_float64
from tithe.data.pictures import resized
from tithe.data.sources import Chunk, Decoded, Layout, Source

CHUNK_ROWS = 1024


def layout_of(sample: NDArray[Any], source: Source) -> Layout:
    """Return the layout of arrays, from a sample of their rows."""
    row_shape, dtype = sample.shape[1:], sample.dtype
    if len(row_shape) <= 1:
        count = row_shape[0] if row_shape else 1
        columns = tuple(Column(name=f"x{place}") for place in range(count))
        return Layout("table", (count,), _table_dtype(sample, source), columns)
    if len(row_shape) > 3:
        return Layout("tensor", row_shape, "float32")
    height, width, channels = channels_last(np.empty((0, *row_shape))).shape[1:]
    if source.like and source.like.kind == "image":
        height, width = source.like.shape[:2]
    elif source.resize:
        height = width = source.resize
    bits = {"uint8": 8, "uint16": 16}.get(dtype.name, 32)
    return Layout("image", (height, width, channels), "uint8" if bits == 8 else "float32", bits=bits)


def _table_dtype(sample: NDArray[Any], source: Source) -> str:
    if source.like and source.like.kind == "table":
        return source.like.dtype
    if source.rules == Rules.LEGACY or not sample.size:
        return "float32"
    values = sample.reshape(len(sample), -1).astype(np.float64)
    return "float64" if any(map(needs_float64, np.fmin.reduce(values), np.fmax.reduce(values))) else "float32"


def channels_last(images: NDArray[Any]) -> NDArray[Any]:
    """Move the images' channels last. Of the first and last axis, the shorter is the channels."""
    if images.ndim == 3:
        return images[..., None]
    return np.moveaxis(images, 1, -1) if images.shape[1] < images.shape[3] else images


def conformed(inputs: NDArray[Any], layout: Layout) -> NDArray[Any]:
    """Convert inputs to the layout's type and shape."""
    inputs = inputs.astype(layout.dtype, copy=False)
    if layout.kind == "image":
        return resized(channels_last(inputs), *layout.shape[:2])
    return inputs.reshape(len(inputs), *layout.shape)


def from_memory(source: Source, **parts: Examples) -> Decoded:
    """Wrap examples that are in memory, as the small built-in sets are, as a decoded source."""
    layout = layout_of(parts["train"].inputs[:CHUNK_ROWS], source)

    def chunks(examples: Examples) -> Iterator[Chunk]:
        for first in range(0, len(examples.labels), CHUNK_ROWS):
            rows = np.s_[first : first + CHUNK_ROWS]
            yield Chunk(conformed(examples.inputs[rows], layout), examples.labels[rows])

    return Decoded(layout, {name: chunks(examples) for name, examples in parts.items()})
