"""Random changes to a whole block of uint8 images (rows, height, width, channels) at once."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def flip(pixels: Tensor, rng: np.random.Generator) -> Tensor:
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


AUGMENTATIONS: dict[str, Callable[[Tensor, np.random.Generator], Tensor]] = {"flip": flip, "crop": crop}
