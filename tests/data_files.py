"""Small data sets written in their publishers' formats."""

import gzip
import io
import struct

import pyarrow as pa
from PIL import Image
from pyarrow.parquet import write_table

from tests.synthetic import patterns


def write_mnist(folder, seed=0, suffix=".gz"):
    folder.mkdir(parents=True, exist_ok=True)
    parts = {"train": patterns(40, channels=1, seed=seed), "t10k": patterns(10, channels=1, seed=seed + 1)}
    for part, images in parts.items():
        for name, array in [
            ("images-idx3", images.pixels[..., 0]),
            ("labels-idx1", images.labels.astype("u1")),
        ]:
            content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
            (folder / f"{part}-{name}-ubyte{suffix}").write_bytes(
                gzip.compress(content) if suffix else content
            )
    return parts["train"]


def encoded(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", **options)
    return file.getvalue()


def write_parquet(path, contents, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_table(pa.table({"img": [{"bytes": content, "path": None} for content in contents]} | columns), path)
