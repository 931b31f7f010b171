"""Rows to trace and check a model on. An export holds no data, so they are drawn from its description."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import Column, DataInfo
from tithe.data.text import ABSENT

NEW_CATEGORY = "a category that training never saw"
GAP_SHARE = 0.1


def raw_rows(data: DataInfo, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[Any]:
    """Draw a batch of this shape, as the torch model takes it. Tables have gaps, and texts padding."""
    if data.kind == "table":
        rows = np.column_stack([_cells(column, shape[0], rng) for column in data.columns])
        return np.where(rng.random(shape) < GAP_SHARE, np.nan, rows).astype(data.dtype)
    if data.kind == "text":
        present = np.arange(shape[1]) < rng.integers(1, shape[1], (shape[0], 1), endpoint=True)
        return np.where(present, rng.integers(data.tokens, size=shape), ABSENT).astype(data.dtype)
    if np.dtype(data.dtype).kind != "f":
        return rng.integers(256 if data.kind == "image" else data.tokens or 2, size=shape).astype(data.dtype)
    if data.kind == "image":
        return rng.normal(np.mean(data.mean), np.mean(data.std), shape).astype(data.dtype)
    return rng.random(shape).astype(data.dtype)


def as_inputs(data: DataInfo, rows: NDArray[Any]) -> list[NDArray[Any]]:
    """Return the same rows as the ONNX model takes them."""
    if data.kind != "table":
        return [rows]
    return [
        np.array([*column["categories"], NEW_CATEGORY], object)[np.nan_to_num(cells, nan=-1).astype(int)]
        if "categories" in column
        else cells.copy()
        for column, cells in zip(data.columns, rows.T, strict=True)
    ]


def _cells(column: Column, count: int, rng: np.random.Generator) -> NDArray[Any]:
    if "categories" in column:
        return rng.integers(len(column["categories"]), size=count)
    return column["mean"] + column["std"] * rng.standard_t(3, count)  # with outliers
