"""Small data sets written in their publishers' formats."""

import gzip
import io
import struct

import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow.parquet import write_table

from tests.synthetic import patterns
from tithe.data.loading import DataPlan, prepare_splits
from tithe.data.sources import Source


def write_mnist(folder, seed=0, suffix=".gz"):
    folder.mkdir(parents=True, exist_ok=True)
    parts = {"train": patterns(40, channels=1, seed=seed), "t10k": patterns(10, channels=1, seed=seed + 1)}
    for part, images in parts.items():
        for name, array in [
            ("images-idx3", images.inputs[..., 0]),
            ("labels-idx1", images.labels.astype("u1")),
        ]:
            content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
            (folder / f"{part}-{name}-ubyte{suffix}").write_bytes(
                gzip.compress(content) if suffix else content
            )
    return parts["train"]


def encoded(pixels, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def write_parquet(path, contents, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_table(pa.table({"img": [{"bytes": content, "path": None} for content in contents]} | columns), path)


def write_folder(folder, examples):
    for number, (pixels, label) in enumerate(zip(examples.inputs, examples.labels, strict=True)):
        (folder / f"c{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.squeeze()).save(folder / f"c{label}/{number}.png")
    return folder


def splits_of(name, folder, validation=None, version="", test=None, seed=0, normalise="train", **options):
    return prepare_splits(
        DataPlan(Source(str(name), folder, **options), validation, test and str(test), normalise, version),
        seed,
        folder / "cache",
    )


def write_skewed(folder, every=8, **shape):
    """A data section that keeps one in `every` of class 2's training rows. The other sources are even."""
    rows = patterns(1200, channels=1, **shape)
    kept = (rows.labels != 2) | (np.arange(1200) % every == 0)
    np.savez(folder / "source.npz", x=rows.inputs[kept], y=rows.labels[kept])
    for seed, name in enumerate(["validation", "test"], 5):
        even = patterns(200, channels=1, seed=seed, **shape)
        np.savez(folder / f"{name}.npz", x=even.inputs, y=even.labels)
    return {name: str(folder / f"{name}.npz") for name in ("source", "validation", "test")}
