"""Images that are transparent or deep, and Hugging Face's Parquet files."""

import json
import struct
import zlib

import numpy as np
import pyarrow as pa
import pytest
import torch
from PIL import Image
from pyarrow.parquet import write_table

from tests.data_files import encoded, splits_of
from tithe.data.augment import Augmentation
from tithe.data.dataset import Rules
from tithe.data.device import DeviceData
from tithe.data.pictures import decode, picture_layout
from tithe.data.readers.functions import as_row
from tithe.data.sources import Layout, Source
from tithe.errors import TitheError

MASKS = np.random.default_rng(0).random((40, 8, 8)) < 0.3


def decoded(content):
    return decode(content, picture_layout(Source("", None), [("", content)]), "", Rules.CURRENT)


@pytest.mark.parametrize("ink", [0, 128, 255])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_drawing_in_the_alpha_channel_is_seen(tmp_path, ink, mode):
    image = Image.fromarray(np.dstack([np.full((8, 8, 3), ink), MASKS[0] * 255]).astype(np.uint8))
    (image.quantize() if mode == "P" else image.convert(mode)).save(tmp_path / "icon.png")
    pixels = decoded(tmp_path / "icon.png")[..., 0].astype(int)
    assert abs(pixels[MASKS[0]].mean() - pixels[~MASKS[0]].mean()) > 100


def deep_colour_png(pixels):
    """Pillow cannot write one."""

    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    header = struct.pack(">IIBBBBB", 8, 8, 16, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


def test_deep_pixels_keep_every_bit():
    pixels = np.random.default_rng(0).integers(1030, 1130, (8, 8, 3), np.uint16)
    grey = pixels[..., 0]
    np.testing.assert_array_equal(decoded(deep_colour_png(pixels)), pixels)
    for content in (encoded(grey), encoded(grey, "TIFF"), encoded(grey.astype(np.int32), "TIFF")):
        np.testing.assert_array_equal(decoded(content)[..., 0], grey)
    np.testing.assert_array_equal(
        decoded(encoded(grey / np.float32(-1e4), "TIFF"))[..., 0], grey / np.float32(-1e4)
    )


@pytest.mark.parametrize("normalise", ["train", "imagenet", "centred", "none"])
def test_a_faint_scan_reaches_the_model_with_contrast_and_no_dark_border(tmp_path, normalise):
    for number, mask in enumerate(MASKS):
        (tmp_path / f"scans/c{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(mask.astype(np.uint16) * 100 + 1030).save(
            tmp_path / f"scans/c{number % 2}/{number}.png"
        )
    train = DeviceData(
        splits_of(tmp_path / "scans", tmp_path, normalise=normalise), torch.device("cpu")
    ).train
    inputs, _ = next(train.batches(np.arange(9), 9, Augmentation(np.random.default_rng(0), ["crop"])))
    assert 0.99 < inputs.max() - inputs.min() < 5


def test_an_array_never_wraps():
    deep = np.full((8, 8), 1030, np.uint16)
    with pytest.raises(TitheError, match=r"from 0 to 255.*uint16 from 1030"):
        as_row(deep, Layout("image", (8, 8, 1), "uint8"), "input 0")
    layout = Layout("image", (8, 8, 1), "float32", bits=16)
    for pixels in (deep, np.full((8, 8), 77, np.uint8)):
        np.testing.assert_array_equal(
            as_row(pixels, layout, ""), decode(encoded(pixels), layout, "", Rules.CURRENT)
        )


def test_heic_is_refused_by_name(tmp_path):
    (tmp_path / "photos/cat").mkdir(parents=True)
    (tmp_path / "photos/cat/IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    with pytest.raises(TitheError, match=r"IMG_1\.HEIC.*it is HEIC.*convert it to JPEG"):
        splits_of(tmp_path / "photos", tmp_path)


@pytest.mark.parametrize("hidden", [-1, None])
def test_a_hub_data_set_keeps_its_class_names_and_its_hidden_test_split_is_not_scored(tmp_path, hidden):
    features = {"label": {"_type": "ClassLabel", "names": ["upright", "crane", "crane"]}}
    (tmp_path / "hub").mkdir()
    for split, labels in {"train": [0, 1, 2] * 13, "test": [hidden] * 5}.items():
        images = [{"bytes": encoded(mask.astype(np.uint8) * 255)} for mask in MASKS[: len(labels)]]
        columns = {
            "image": images,
            "label": pa.array(labels, pa.int64()),
            "patient": np.arange(len(labels)) // 2,
        }
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        write_table(pa.table(columns, metadata=metadata), tmp_path / f"hub/{split}-00000-of-00001.parquet")
    splits = splits_of(tmp_path / "hub", tmp_path, group="patient")
    assert splits.info.class_names == ("upright", "crane (1)", "crane (2)")
    assert splits.test.examples.labels.tolist() == [0, 1, 2] * 13
    assert not set(splits.test.rows // 2) & set(splits.train.rows // 2)
    assert "no labels" in splits.notes[0]
