"""The 1,797 handwritten digits that ship inside scikit-learn."""

from pathlib import Path

import numpy as np

from tithe.data.arrays import from_memory
from tithe.data.dataset import Examples
from tithe.data.sources import Decoded, Source


def locate(source: Source) -> list[Path]:
    """Return no files, since the set comes with scikit-learn."""
    return []


def read(source: Source, files: list[Path]) -> Decoded:
    """Load the digits as 8-bit images."""
    from sklearn.datasets import load_digits  # seconds to import, and needed only to fill the cache

    digits = load_digits()
    pixels = np.round(digits.images[..., None] * (255 / 16)).astype(np.uint8)
    return from_memory(source, train=Examples(pixels, digits.target))
