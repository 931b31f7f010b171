"""Data decoded once per machine and memory-mapped, so all its workers share one copy."""

import hashlib
from pathlib import Path

import numpy as np
from filelock import FileLock

from tithe.data.dataset import Images
from tithe.data.sources import Source
from tithe.files import replacing

LAYOUT_VERSION = 1


def load_images(source: Source, cache: Path) -> tuple[Images, Images]:
    """The rows to fit and the test rows. A source whose files have changed is decoded again."""
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / f"{_digest(source.name)}.lock"):
        files = source.reader.locate(source)
        stamps = [(str(path), path.stat().st_size, path.stat().st_ctime_ns) for path in files]
        folder = cache / _digest([LAYOUT_VERSION, source.name, source.label, source.resize, stamps])
        paths = [
            folder / f"{part}-{field}.npy" for part in ("fitting", "test") for field in ("pixels", "labels")
        ]
        if not all(path.exists() for path in paths):
            _fill(source, files, paths)
    # Copy-on-write, because torch wants arrays that it could write to. It never does.
    arrays = [np.asarray(np.load(path, mmap_mode="c")) for path in paths]
    return Images(*arrays[:2]), Images(*arrays[2:])


def _fill(source: Source, files: list[Path], paths: list[Path]) -> None:
    from tithe.data.pictures import resized  # Pillow, which a worker that finds the cache full never needs

    parts = source.reader.read(source, files)
    paths[0].parent.mkdir(exist_ok=True)
    for part, pixels_path, labels_path in zip(parts, paths[::2], paths[1::2], strict=True):
        with replacing(pixels_path) as pixels, replacing(labels_path) as labels:
            np.save(pixels, resized(part.pixels, source.resize))
            np.save(labels, part.labels)


def _digest(identity: object) -> str:
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
