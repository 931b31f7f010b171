"""Scaling, fitted to the training rows alone and in bounded memory."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import Column, DataInfo, Rules, Split
from tithe.data.labels import positive_class
from tithe.errors import TitheError

MAX_IMAGES, MAX_IMAGE_VALUES = 10_000, 2**25  # a sample is enough for a channel's mean
BLOCK_VALUES = 2**18
SAMPLE_ROWS = 256  # or a block's worth, for a column's median
OUTLYING_DEVIATIONS = 30  # median ones, from the median
LEAST_LIMIT = 5  # standard deviations
MAX_PIECES = 64
MAX_COLUMNS_WITH_KNOTS = 128  # embedding more would make a model several times slower
KNOT_DECIMALS = 4
FIXED_SCALING = {
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "centred": ((0.5,) * 3, (0.5,) * 3),
}


def fitted(info: DataInfo, train: Split, rng: np.random.Generator, normalise: str = "train") -> DataInfo:
    """Return `info` with the scaling of its inputs and targets, and its positive class."""
    if info.task == "classification" and info.classes == 2:
        info = replace(info, positive=positive_class(info.class_names, train.labels))
    if info.task == "regression":
        targets = train.labels.astype(np.float64)
        info = replace(info, target_mean=float(targets.mean()), target_std=float(targets.std()) or 1.0)
    if info.task == "multi-output":
        info = _fitted_targets(info, train.labels)
    if info.kind == "table":
        columns = _fitted_columns(info, train, rng)
        return replace(info, columns=columns, shape=(sum(map(_width, columns)),))
    return _fitted_images(info, train, rng, normalise) if info.kind == "image" else info


def _fitted_targets(info: DataInfo, targets: NDArray[Any]) -> DataInfo:
    """A vector's values may each have a unit of their own. Those of a map share one."""
    if targets.ndim > 2:
        return replace(info, target_mean=float(targets.mean()), target_std=float(targets.std()) or 1.0)
    deviations = tuple(each or 1.0 for each in targets.std(axis=0).tolist())
    return replace(info, target_mean=tuple(targets.mean(axis=0).tolist()), target_std=deviations)


def _fitted_images(info: DataInfo, train: Split, rng: np.random.Generator, normalise: str) -> DataInfo:
    channels, height, width = info.shape
    count = min(MAX_IMAGES, max(1, MAX_IMAGE_VALUES // math.prod(info.shape)))
    pixels = train.examples.inputs[rng.permutation(train.rows)[:count]]
    deep = info.dtype != "uint8" and info.rules != Rules.LEGACY
    # A scan may fill a sliver of its range, so the training rows' own range stands for 0 to 1.
    black, span = (float(pixels.min()), float(np.ptp(pixels)) or 1.0) if deep else (0.0, 1.0)
    info = replace(info, black=max(black, 0.0))
    if normalise in FIXED_SCALING:
        if channels not in (1, 3):
            raise TitheError(f"data.normalise: {normalise} needs images with 1 or 3 channels")
        means, deviations = FIXED_SCALING[normalise]
        mean, std = tuple(black + span * each for each in means), tuple(span * each for each in deviations)
        return replace(info, shape=(3, height, width), mean=mean, std=std)
    if normalise == "none":
        black, span = (black, span) if info.bits == 16 else (0.0, 1.0)
        return replace(info, mean=(black,) * channels, std=(span,) * channels)
    planes = [pixels[..., channel] for channel in range(channels)]
    white = 255 if info.dtype == "uint8" else 1
    return replace(
        info,
        mean=tuple(float(plane.mean(dtype=np.float64)) / white for plane in planes),
        std=tuple(float(plane.std(dtype=np.float64)) / white or 1.0 for plane in planes),
    )


def _width(column: Column) -> int:
    if "categories" in column:
        return len(column["categories"])
    return 1 + column["flagged"] + 2 * len(column.get("periods", ()))


def _fitted_columns(info: DataInfo, train: Split, rng: np.random.Generator) -> tuple[Column, ...]:
    """Means and deviations that leave out outliers, and the limit past which values are drawn in."""
    inputs, block_rows = train.examples.inputs, max(1, BLOCK_VALUES // len(info.columns))
    sample = inputs[np.sort(rng.permutation(train.rows)[: max(SAMPLE_ROWS, block_rows)])]
    centres = _medians(sample)
    distances = np.abs(sample - centres)
    # Of the values that differ from the median, or a column that is mostly zeros would have no spread.
    fences = OUTLYING_DEVIATIONS * _medians(np.where(distances > 0, distances, np.nan))
    fences[(fences == 0) | (info.rules == Rules.LEGACY)] = np.inf
    counts, sums, squares, reach = np.zeros((4, len(info.columns)))
    gaps = np.zeros(len(info.columns), bool)
    for first in range(0, len(train.rows), block_rows):
        values = inputs[train.rows[first : first + block_rows]] - centres
        sizes = np.abs(values)
        usual = sizes <= fences
        if not usual.all():
            gaps |= np.isnan(values).any(axis=0)
            values[~usual] = sizes[~usual] = 0
        counts += np.count_nonzero(usual, axis=0)
        sums += values.sum(axis=0, dtype=np.float64)
        squares += np.einsum("ij,ij->j", values, values, dtype=np.float64)
        reach = np.maximum(reach, sizes.max(axis=0))
    offsets = sums / np.maximum(counts, 1)
    deviations = np.sqrt(np.maximum(squares / np.maximum(counts, 1) - offsets**2, 0))
    deviations[deviations == 0] = 1
    limits = np.maximum(LEAST_LIMIT, (reach + np.abs(offsets)) / deviations)
    columns = []
    is_narrow = sum("categories" not in column for column in info.columns) <= MAX_COLUMNS_WITH_KNOTS
    for place, column in enumerate(info.columns):
        if "categories" not in column:
            column = column.copy()
            column["mean"], column["std"] = float(centres[place] + offsets[place]), float(deviations[place])
            column["flagged"] = bool(gaps[place])
            if info.rules != Rules.LEGACY:
                column["limit"] = float(limits[place])
                if is_narrow and len(knots := _knots(sample[:, place], column)) > 2:
                    column["knots"] = knots
        columns.append(column)
    return tuple(columns)


def _knots(values: NDArray[Any], column: Column) -> list[float]:
    """The different values, standardised; or, if there are many, quantiles of them."""
    scaled = (values.astype(np.float64) - column["mean"]) / column["std"]
    knots, counts = np.unique(
        scaled[np.abs(scaled) <= column["limit"]].round(KNOT_DECIMALS), return_counts=True
    )
    if len(knots) > MAX_PIECES + 1:
        ranks = np.sqrt(counts).cumsum()  # by plain counts, a column that is mostly zeros would get few knots
        knots = np.unique(knots[np.searchsorted(ranks, np.linspace(0, ranks[-1], MAX_PIECES + 1))])
    return list(knots.tolist())


def _medians(values: NDArray[Any]) -> NDArray[Any]:
    """Each column's lower median, leaving out NaN; 0 if it has nothing else."""
    middles = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0) // 2
    return np.asarray(np.nan_to_num(np.sort(values.T, axis=1)[np.arange(values.shape[1]), middles]))
