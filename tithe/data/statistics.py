"""Scaling, fitted to the training rows alone and in bounded memory."""

import math
from dataclasses import replace

import numpy as np

from tithe.data.dataset import Column, DataInfo, Split

MOST_IMAGES, MOST_IMAGE_VALUES = 10_000, 2**25  # a sample is enough for a channel's mean
BLOCK_VALUES = 2**20


def fitted(info: DataInfo, train: Split, rng: np.random.Generator) -> DataInfo:
    if info.task == "regression":
        targets = train.labels.astype(np.float64)
        info = replace(info, target_mean=float(targets.mean()), target_std=float(targets.std()) or 1.0)
    if info.kind == "table":
        columns = _fitted_columns(info.columns, train)
        return replace(info, columns=columns, shape=(sum(map(_width, columns)),))
    if info.kind == "tensor" or info.mean:
        return info
    count = min(MOST_IMAGES, max(1, MOST_IMAGE_VALUES // math.prod(info.shape)))
    pixels = train.examples.inputs[rng.permutation(train.rows)[:count]]
    planes = [pixels[..., channel] for channel in range(pixels.shape[-1])]
    white = 255 if info.dtype == "uint8" else 1
    return replace(
        info,
        mean=tuple(float(plane.mean()) / white for plane in planes),
        std=tuple(float(plane.std()) / white or 1.0 for plane in planes),
    )


def _width(column: Column) -> int:
    return len(column["categories"]) if "categories" in column else 1 + column["flagged"]


def _fitted_columns(columns: tuple[Column, ...], train: Split) -> tuple[Column, ...]:
    inputs = train.examples.inputs
    blocks = np.array_split(train.rows, math.ceil(len(train.rows) * len(columns) / BLOCK_VALUES))
    counts, sums, squares = np.zeros((3, len(columns)))
    for block in blocks:
        values = inputs[block].astype(np.float64)
        counts += np.isfinite(values).sum(axis=0)
        sums += np.nansum(values, axis=0)
    means = sums / np.maximum(counts, 1)
    for block in blocks:
        squares += np.nansum(np.square(inputs[block] - means), axis=0)
    deviations = np.sqrt(squares / np.maximum(counts, 1))
    return tuple(
        column
        if "categories" in column
        else Column(
            name=column["name"],
            mean=float(mean),
            std=float(std) or 1.0,
            flagged=bool(count < len(train.rows)),
        )
        for column, count, mean, std in zip(columns, counts, means, deviations, strict=True)
    )
