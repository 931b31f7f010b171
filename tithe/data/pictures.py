"""Decoding images, and making them alike."""

import io
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, ImageStat, UnidentifiedImageError

from tithe.data.dataset import Rules
from tithe.data.sources import Chunk, Decoded, Layout, Source
from tithe.errors import TitheError

Picture = bytes | Path | Image.Image
Pictures = Iterable[tuple[str, Picture]]  # each with its place

GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "I;16N", "F")
LARGEST_KEPT_SIDE, USUAL_SIDE = 256, 224
CHUNK_ROWS = 64
MID_GREY, MIN_CONTRAST = 128, 32


def read_pictures(
    source: Source, parts: dict[str, Callable[[], Iterable[tuple[str, Picture, Any]]]]
) -> Decoded:
    """Decode a source's pictures. Each part gives them, as often as asked, with their place and label."""
    layout = picture_layout(source, (row[:2] for pictures in parts.values() for row in pictures()))

    def chunks(part: str) -> Iterator[Chunk]:
        rows = (
            (decode(picture, layout, place, source.rules), label) for place, picture, label in parts[part]()
        )
        while chunk := list(itertools.islice(rows, CHUNK_ROWS)):
            yield Chunk(np.stack([pixels for pixels, _ in chunk]), [label for _, label in chunk])

    return Decoded(layout, {part: chunks(part) for part in parts})


def picture_layout(source: Source, pictures: Pictures) -> Layout:
    """Choose the size, channels and depth that suit all the pictures, from their headers alone."""
    if source.like and source.like.kind == "image":
        return source.like
    sizes: Counter[tuple[int, ...]] = Counter()
    channels, depths = 1, {}
    for place, picture in pictures:
        if source.resize and channels == 3 and 8 in depths and _is_jpeg(picture):
            continue  # its header could change nothing
        with _opened(picture, place) as image:
            channels = channels if image.mode in GREY_MODES else 3
            depths[8 if source.rules == Rules.LEGACY else _bits(image)] = place
            turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            sizes[image.size if turned else image.size[::-1]] += 1
    bits = max(depths, default=8)
    if bits == 32 and len(depths) > 1:
        raise TitheError(
            f"{depths[32]} has float pixels and {depths[min(depths)]} whole ones, which share no scale"
        )
    size = next(iter(sizes), (1, 1))
    if source.resize or len(sizes) > 1 or max(size) > LARGEST_KEPT_SIDE:
        size = (source.resize or min(USUAL_SIDE, statistics.median_low(map(min, sizes.elements()))),) * 2
    return Layout("image", (*size, channels), "uint8" if bits == 8 else "float32", bits=bits)


def decode(picture: Picture, layout: Layout, place: str, rules: Rules) -> NDArray[Any]:
    """Return the picture the right way up, with the layout's size, channels and depth."""
    height, width, channels = layout.shape
    mode = {1: "L", 3: "RGB", 4: "RGBA"}.get(channels)
    with _opened(picture, place) as opened:
        bits, image = _bits(opened), ImageOps.exif_transpose(opened)
        if not mode or (bits == 32) != (layout.bits == 32):
            raise ValueError(
                f"it has {bits} bits a channel, where {channels} channels of {layout.bits} are needed"
            )
        if image.mode in GREY_MODES and bits > 8:
            pixels = np.asarray(image, np.float32)[..., None]
            if not np.isfinite(pixels).all():
                raise ValueError("some of its pixels are not finite")
            if layout.bits > 8:
                return np.repeat(resized(pixels[None], height, width)[0], channels, axis=2)
            if pixels.min() < 0 or pixels.max() >= 2**16:
                raise ValueError("its pixels lie outside 0 to 65535")
            image = Image.fromarray((pixels[..., 0] // 256).astype(np.uint8))
        elif bits > 8 and layout.bits > 8 and channels == 3:
            deep = np.asarray(256 * np.asarray(image, np.float32) + _low_bytes(picture, place), np.float32)
            opacity = deep[..., 3:] / 65535 if image.mode == "RGBA" else np.float32(1)
            flat = deep[..., :3] * opacity + 257 * MID_GREY * (1 - opacity)
            return resized(flat[None], height, width).reshape(layout.shape)
        if image.has_transparency_data and channels < 4 and rules != Rules.LEGACY:
            image = _flattened(image.convert("RGBA"))
        pixels = np.asarray(image.convert(mode).resize((width, height), Image.Resampling.BILINEAR))
        return (
            pixels.reshape(layout.shape)
            if layout.bits == 8
            else pixels.reshape(layout.shape) * np.float32(257)
        )


def _is_jpeg(picture: Picture) -> bool:
    if isinstance(picture, bytes):
        return picture.startswith(b"\xff\xd8")
    return isinstance(picture, Path) and picture.suffix.lower() in (".jpg", ".jpeg")


def _bits(image: Image.Image) -> int:
    if image.mode == "F":
        return 32
    return 16 if image.mode.startswith("I") or _is_deep_colour(image) else 8


def _is_deep_colour(image: Image.Image) -> bool:
    tiles = getattr(image, "tile", None)
    return bool(tiles and re.match(r"\W*RGBA?;16[BLN]", repr(tiles[0].args)))


def _low_bytes(picture: Picture, place: str) -> NDArray[np.uint8]:
    """Pillow keeps the high byte of 16-bit colour. Told that the order is the other, it keeps the low one."""

    def swapped(mode: str) -> str:
        return mode[:-1] + ("L" if mode.endswith("B") else "B")

    with _opened(picture, place) as image:
        tiles = getattr(image, "tile", None)
        if not tiles:  # the caller has decoded it already
            return np.zeros(1, np.uint8)
        tiles[:] = [
            tile._replace(
                args=swapped(tile.args)
                if isinstance(tile.args, str)
                else (swapped(tile.args[0]), *tile.args[1:])
            )
            for tile in tiles
        ]
        return np.asarray(ImageOps.exif_transpose(image))


def _flattened(image: Image.Image) -> Image.Image:
    """On grey, against which both dark and light drawings show; a grey drawing goes on white."""
    opacity = image.getchannel("A")
    if opacity.getextrema() in ((0, 0), (255, 255)):  # some programs leave the channel unused
        return image
    darkest, lightest = ImageStat.Stat(image.convert("L"), opacity).extrema[0]
    grey = max(MID_GREY - darkest, lightest - MID_GREY) < MIN_CONTRAST
    return Image.alpha_composite(Image.new("RGBA", image.size, "white" if grey else (MID_GREY,) * 3), image)


def resized(images: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """Resize images channel by channel, so any number of them will do, as bytes or floats."""
    if images.shape[1:3] == (height, width):
        return images
    planes = np.moveaxis(images, -1, 1).reshape(-1, *images.shape[1:3])
    scaled = [Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR) for plane in planes]
    return np.moveaxis(np.stack(scaled).reshape(len(images), -1, height, width), 1, -1)  # type: ignore[arg-type]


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
        if isinstance(error, UnidentifiedImageError) and place.lower().endswith((".heic", ".heif")):
            cause = "it is HEIC, which Tithe does not read; convert it to JPEG"
        raise TitheError(f"{place}: the image cannot be read: {cause}") from None
