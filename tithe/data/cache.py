"""Data decoded once per machine and memory-mapped, so all its workers share one copy."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from tithe.data import builtin
from tithe.data.dataset import Images
from tithe.files import replacing

LAYOUT_VERSION = 1


def load_images(source: str, root: Path, cache: Path) -> tuple[Images, Images]:
    """The rows to fit and the test rows. A source whose files have changed is decoded again."""
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / f"{source}.lock"):
        files = builtin.locate(source, root)
        identity = [
            LAYOUT_VERSION,
            *((str(path), path.stat().st_size, path.stat().st_ctime_ns) for path in files),
        ]
        folder = cache / f"{source}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
        paths = [
            folder / f"{part}-{field}.npy" for part in ("fitting", "test") for field in ("pixels", "labels")
        ]
        if not all(path.exists() for path in paths):
            fitting, test = builtin.read(source, files)
            folder.mkdir(exist_ok=True)
            decoded: list[NDArray[Any]] = [fitting.pixels, fitting.labels, test.pixels, test.labels]
            for path, array in zip(paths, decoded, strict=True):
                with replacing(path) as scratch:
                    np.save(scratch, array)
    # Copy-on-write, because torch wants arrays that it could write to. It never does.
    arrays = [np.asarray(np.load(path, mmap_mode="c")) for path in paths]
    return Images(*arrays[:2]), Images(*arrays[2:])
