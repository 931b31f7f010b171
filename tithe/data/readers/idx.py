"""The IDX format that MNIST and Fashion-MNIST are published in."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import Examples
from tithe.errors import TitheError

UNSIGNED_BYTES = 0x08


def read_idx(path: Path, dimensions: int) -> NDArray[np.uint8]:
    """Read an IDX array of bytes, which may be gzipped."""
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        zero, kind, rank, *shape = struct.unpack_from(f">HBB{dimensions}I", content)
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise TitheError(f"{path} cannot be read: {error}") from error
    if (zero, kind, rank) != (0, UNSIGNED_BYTES, dimensions):
        raise TitheError(f"{path} is not an IDX file of {dimensions}-dimensional bytes")
    values = np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions)
    if values.size != math.prod(shape) or values.size == 0:
        raise TitheError(f"{path} holds {values.size} values where its header gives the shape {shape}")
    return values.reshape(shape).copy()


def read_images(pixels_path: Path, labels_path: Path) -> Examples:
    """Read a pair of IDX files as examples."""
    pixels, labels = read_idx(pixels_path, 3), read_idx(labels_path, 1)
    if len(pixels) != len(labels):
        raise TitheError(f"{pixels_path} has {len(pixels)} images but {labels_path} has {len(labels)} labels")
    return Examples(pixels[..., None], labels.astype(np.int64))
