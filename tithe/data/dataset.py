"""In-memory data and its four splits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tithe.errors import TitheError
from tithe.seeding import stream

Indices = NDArray[np.int64]

ROWS_FOR_STATISTICS = 10_000


@dataclass(frozen=True)
class Images:
    pixels: NDArray[np.uint8]  # rows, height, width, channels
    labels: Indices


@dataclass(frozen=True)
class Split:
    """Some rows of a set of images. Splits share the pixels instead of copying them."""

    images: Images
    rows: Indices

    @property
    def labels(self) -> Indices:
        return self.images.labels[self.rows]


@dataclass(frozen=True)
class DataInfo:
    """What a model builder is told. The model's inputs are (pixel / 255 - mean) / std, channel by channel."""

    shape: tuple[int, int, int]  # channels, height, width
    classes: int
    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True)
class Splits:
    train: Split
    guide: Split  # selectors may look at it
    validation: Split  # ranks trials; nothing is fitted to it
    test: Split  # read only to report on the chosen model
    info: DataInfo


def apportion(total: int, sizes: Indices) -> Indices:
    """Whole shares of `total` in proportion to `sizes`. They sum to it exactly, and none exceeds its size."""
    shares, remainders = np.divmod(sizes * total, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: total - shares.sum()]] += 1
    return np.asarray(shares, dtype=np.int64)


def stratified_split(labels: Indices, count: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """Positions of `count` rows with the classes in proportion, and of the other rows."""
    sizes = np.bincount(labels)
    shuffled = rng.permutation(len(labels))
    by_class = np.split(shuffled[np.argsort(labels[shuffled], kind="stable")], np.cumsum(sizes)[:-1])
    taken = np.zeros(len(labels), dtype=bool)
    for rows, share in zip(by_class, apportion(count, sizes), strict=True):
        taken[rows[:share]] = True
    return np.flatnonzero(taken), np.flatnonzero(~taken)


def split_off_test(images: Images) -> tuple[Images, Images]:
    """For data with no test split of its own. Every study gets the same fifth."""
    test, fitting = stratified_split(images.labels, max(1, len(images.labels) // 5), stream("test"))
    return Images(images.pixels[fitting], images.labels[fitting]), Images(
        images.pixels[test], images.labels[test]
    )


def make_splits(fitting: Images, test: Images, held_out_share: float, seed: int) -> Splits:
    total = len(fitting.labels)
    held_out_count = round(held_out_share * total)
    if not 2 <= held_out_count <= total - 2:
        raise TitheError(
            f"data.validation: {held_out_share} holds out {held_out_count} of {total} rows; "
            "at least 2 must be held out and at least 2 left to train on"
        )
    rng = stream(seed, "splits")
    held_out, train = stratified_split(fitting.labels, held_out_count, rng)
    guide, validation = stratified_split(fitting.labels[held_out], held_out_count // 2, rng)
    classes = int(max(fitting.labels.max(), test.labels.max())) + 1
    if len(np.unique(fitting.labels)) < 2:
        raise TitheError("the training rows are all of one class")
    return Splits(
        train=Split(fitting, train),
        guide=Split(fitting, held_out[guide]),
        validation=Split(fitting, held_out[validation]),
        test=Split(test, np.arange(len(test.labels))),
        info=_describe(fitting.pixels[rng.permutation(train)[:ROWS_FOR_STATISTICS]], classes),
    )


def _describe(pixels: NDArray[np.uint8], classes: int) -> DataInfo:
    _, height, width, channels = pixels.shape
    planes = [pixels[..., channel] for channel in range(channels)]
    return DataInfo(
        shape=(channels, height, width),
        classes=classes,
        mean=tuple(float(plane.mean()) / 255 for plane in planes),
        std=tuple(float(plane.std()) / 255 or 1.0 for plane in planes),
    )
