"""The 1,797 handwritten digits that ship inside scikit-learn."""

from pathlib import Path

import numpy as np

from tithe.data.dataset import Images, split_off_test
from tithe.data.sources import Source


def locate(source: Source) -> list[Path]:
    return []


def read(source: Source, files: list[Path]) -> tuple[Images, Images]:
    from sklearn.datasets import load_digits  # seconds to import, and needed only to fill the cache

    digits = load_digits()
    pixels = np.round(digits.images[..., None] * (255 / 16)).astype(np.uint8)
    return split_off_test(Images(pixels, digits.target.astype(np.int64)))
