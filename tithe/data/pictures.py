"""Decoding and resizing images."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

Pixels = NDArray[np.uint8]


def decode(content: bytes, side: int | None) -> Pixels:
    """Height, width and one or three channels, the right way up. Raises ValueError for anything else."""
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        if image.mode.startswith(("I", "F")):  # Pillow would clip its values to 255
            raise ValueError("it has more than 8 bits a channel")
        return _as_pixels(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"), side)
    except UnidentifiedImageError:
        raise ValueError("it is in no known image format") from None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(str(error)) from None


def resized(pixels: Pixels, side: int | None) -> Pixels:
    if side is None or pixels.shape[1:3] == (side, side):
        return pixels
    images = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
    return np.stack([_as_pixels(Image.fromarray(image), side) for image in images])


def _as_pixels(image: Image.Image, side: int | None) -> Pixels:
    image = image.resize((side, side), Image.Resampling.BILINEAR) if side else image
    return np.asarray(image, np.uint8).reshape(image.height, image.width, -1)
