"""Random changes to a whole block of images (rows, height, width, channels) at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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


def cut_out(inputs: Tensor, share: float, rng: np.random.Generator) -> Tensor:
    """Zero a square of normalised inputs, `share` of the side wide, centred anywhere in each image."""
    within = []
    for side in inputs.shape[1:3]:
        length = round(share * side)
        offsets = np.arange(side) - (rng.integers(side, size=(len(inputs), 1)) - length // 2)
        within.append(
            torch.from_numpy((offsets >= 0) & (offsets < length)).to(inputs.device, non_blocking=True)
        )
    return inputs.masked_fill_((within[0][:, :, None] & within[1][:, None, :])[..., None], 0)


@dataclass(frozen=True)
class Augmentation:
    rng: np.random.Generator
    names: Sequence[str] = ()
    cutout: float = 0


AUGMENTATIONS: dict[str, Callable[[Tensor, np.random.Generator], Tensor]] = {"flip": flip, "crop": crop}
