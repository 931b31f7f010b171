"""Random changes to a whole block of images (rows, height, width, channels) at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

MAX_DEGREES = 10
MAX_CONTRAST_CHANGE = 0.2


def flip(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    """Mirror half of the images, left to right."""
    mirrored = torch.from_numpy(rng.random(len(pixels)) < 0.5).to(pixels.device, non_blocking=True)
    return torch.where(mirrored.view(-1, 1, 1, 1), pixels.flip(2), pixels)


def crop(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    """Shift each image by up to an eighth of its side, filling with black."""
    rows, height, width, _ = pixels.shape
    margin = max(1, min(height, width) // 8)
    padded = functional.pad(pixels, (0, 0, margin, margin, margin, margin))
    windows = padded.unfold(1, height, 1).unfold(2, width, 1).permute(0, 1, 2, 4, 5, 3)
    corners = torch.from_numpy(rng.integers(2 * margin + 1, size=(2, rows)))
    top, left = corners.to(pixels.device, non_blocking=True)
    return windows[torch.arange(rows, device=pixels.device), top, left]


def rotate(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    """Turn each image a little about its centre, filling with black."""
    rows, height, width, _ = pixels.shape
    angles = math.radians(MAX_DEGREES) * rng.uniform(-1, 1, rows)
    cos, sin, zero = np.cos(angles), np.sin(angles), np.zeros(rows)
    turns = np.array([[cos, -sin * height / width, zero], [sin * width / height, cos, zero]], np.float32)
    images = pixels.permute(0, 3, 1, 2).float()
    matrices = torch.from_numpy(turns).permute(2, 0, 1).to(pixels.device, non_blocking=True)
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
    return _like(pixels, functional.grid_sample(images, grid, align_corners=False).permute(0, 2, 3, 1))


def contrast(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    """Raise or lower each image's contrast a little."""
    changes = MAX_CONTRAST_CHANGE * rng.uniform(-1, 1, (len(pixels), 1, 1, 1)).astype(np.float32)
    images = pixels.float()
    spread = images - images.mean((1, 2), keepdim=True)
    return _like(pixels, images + spread * torch.from_numpy(changes).to(pixels.device, non_blocking=True))


def _like(pixels: Tensor, images: Tensor) -> Tensor:
    return images.round_().clamp_(0, 255).to(torch.uint8) if pixels.dtype == torch.uint8 else images


def cut_out(inputs: Tensor, share: float, rng: np.random.Generator) -> Tensor:
    """Zero a square of normalised inputs, `share` of the side wide, centred anywhere in each image."""
    within = []
    for side in inputs.shape[2:]:
        length = round(share * side)
        offsets = np.arange(side) - (rng.integers(side, size=(len(inputs), 1)) - length // 2)
        within.append(
            torch.from_numpy((offsets >= 0) & (offsets < length)).to(inputs.device, non_blocking=True)
        )
    return inputs.masked_fill_((within[0][:, :, None] & within[1][:, None, :])[:, None], 0)


@dataclass(frozen=True)
class Augmentation:
    """The augmentations to apply, and the generator that they draw from."""

    rng: np.random.Generator
    names: Sequence[str] = ()
    cutout: float = 0


AUGMENTATIONS: dict[str, Callable[[Tensor, np.random.Generator], Tensor]] = {
    "flip": flip,
    "crop": crop,
    "rotate": rotate,
    "contrast": contrast,
}
