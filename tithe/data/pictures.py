"""Decoding images, and making them alike."""

import io
import itertools
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from tithe.data.sources import Chunk, Decoded, Layout, Source
from tithe.errors import TitheError

Picture = bytes | Path | Image.Image
# Each with its place and label, as often as asked.
Pictures = Callable[[], Iterable[tuple[str, Picture, Any]]]

GREY_MODES = ("1", "L", "LA", "I;16", "I;16B", "I;16L")
LARGEST_KEPT_SIDE, USUAL_SIDE = 256, 224
CHUNK_ROWS = 64


def read_pictures(source: Source, parts: dict[str, Pictures]) -> Decoded:
    like = source.like if source.like and source.like.kind == "image" else None
    shape = like.shape if like else _common_shape(parts.values(), source.resize)

    def chunks(pictures: Pictures) -> Iterator[Chunk]:
        rows = ((decode(picture, shape, place), label) for place, picture, label in pictures())
        while chunk := list(itertools.islice(rows, CHUNK_ROWS)):
            yield np.stack([pixels for pixels, _ in chunk]), [label for _, label in chunk]

    return Decoded(Layout("image", shape, "uint8"), {name: chunks(each) for name, each in parts.items()})


def decode(picture: Picture, shape: tuple[int, ...], place: str) -> NDArray[np.uint8]:
    """The right way up, and of this height, width and number of channels."""
    height, width, channels = shape
    with _opened(picture, place) as opened:
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        elif image.mode in ("I", "F"):  # their range is unknown, and Pillow would clip it to 255
            raise ValueError("it has 32 bits a channel")
        image = image.convert({1: "L", 3: "RGB", 4: "RGBA"}[channels])
        return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).reshape(shape)


def resized(images: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """Channel by channel, so any number of them will do, as bytes or floats."""
    if images.shape[1:3] == (height, width):
        return images
    planes = np.moveaxis(images, -1, 1).reshape(-1, *images.shape[1:3])
    scaled = [Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR) for plane in planes]
    return np.moveaxis(np.stack(scaled).reshape(len(images), -1, height, width), 1, -1)  # type: ignore[arg-type]


def _common_shape(parts: Iterable[Pictures], side: int | None) -> tuple[int, int, int]:
    """From the headers alone."""
    sizes: Counter[tuple[int, ...]] = Counter()
    channels = 1
    for place, picture, _ in itertools.chain.from_iterable(pictures() for pictures in parts):
        with _opened(picture, place) as image:
            channels = channels if image.mode in GREY_MODES else 3
            if side and channels == 3:
                break
            turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            sizes[image.size if turned else image.size[::-1]] += 1
    if not side and len(sizes) == 1 and max(size := next(iter(sizes))) <= LARGEST_KEPT_SIDE:
        return size[0], size[1], channels
    side = side or min(USUAL_SIDE, statistics.median_low([min(size) for size in sizes.elements()] or [1]))
    return side, side, channels


@contextmanager
def _opened(picture: Picture, place: str) -> Iterator[Image.Image]:
    try:
        if isinstance(picture, Image.Image):
            yield picture
        else:
            with Image.open(io.BytesIO(picture) if isinstance(picture, bytes) else picture) as image:
                yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = "it is in no known image format" if isinstance(error, UnidentifiedImageError) else error
        raise TitheError(f"{place}: the image cannot be read: {cause}") from None
