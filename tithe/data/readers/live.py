"""A function's Datasets, read again in a worker: for inputs that the cache cannot hold, and random ones."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.cache import Cached
from tithe.data.dataset import Indices
from tithe.data.items import Batch, collate
from tithe.data.readers.functions import (
    Item,
    as_chunk,
    datasets_of,
    is_indexed,
    read_item,
    targets_of,
)
from tithe.data.sources import Source
from tithe.data.tensor_targets import stacked
from tithe.data.transform_seeds import seeded
from tithe.errors import TitheError

CHECKED_ROWS = 32


class LiveRows:
    """Reads rows by their numbers in the cache. The function is called when the first are needed."""

    def __init__(self, source: Source, cached: Cached) -> None:
        self._source, self._cached = source, cached

    def __call__(self, rows: Indices, seed: int) -> tuple[Any, NDArray[Any]]:
        """Return the rows' raw inputs and targets. Random transforms draw from the seed alone."""
        items, layout = self._items(self._datasets, rows, seed), self._cached.layout
        if layout.kind == "structured":
            return Batch(collate([inputs for _, inputs, _ in items])), targets_of(items, layout)
        chunk = as_chunk(items, layout, self._source)
        return chunk.inputs, np.asarray(chunk.labels)

    @cached_property
    def _datasets(self) -> dict[str, Any]:
        with seeded(0):
            found = datasets_of(self._source)
            datasets = {part: each if is_indexed(each) else list(each) for part, each in found.items()}
        if not self._are_as_cached(datasets):
            raise TitheError(
                f"{self._source.name} gave other rows when it was called again, so the splits would mix. "
                "Have it return the same rows in the same order or, if its data changed, change data.version"
            )
        return datasets

    def _are_as_cached(self, datasets: dict[str, Any]) -> bool:
        cached, layout = self._cached, self._cached.layout
        if {part: len(each) for part, each in datasets.items()} != {
            p: len(r) for p, r in cached.parts.items()
        }:
            return False
        rows = np.linspace(0, len(cached.labels) - 1, CHECKED_ROWS).astype(np.int64)
        chunk = as_chunk(self._items(datasets, rows, 0), layout, self._source)
        read, kept = np.split(stacked([np.asarray(chunk.labels), cached.labels[rows]]), 2)
        return ("inputs" in layout.varies or np.array_equal(chunk.inputs, cached.inputs[rows])) and (
            "targets" in layout.varies or np.array_equal(read, kept)
        )

    def _items(self, datasets: dict[str, Any], rows: Indices, seed: int) -> Sequence[Item]:
        places = [
            (part, row - span.start)
            for row in rows.tolist()
            for part, span in self._cached.parts.items()
            if row in span
        ]
        with seeded(seed):
            return [read_item(datasets[part][index], self._source, part, index) for part, index in places]
