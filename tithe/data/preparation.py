"""From raw inputs to a model's inputs. Training and the exported model share it."""

import math

import torch
from torch import Tensor, nn

from tithe.data.dataset import DataInfo
from tithe.data.items import Batch
from tithe.data.text import ABSENT

EXCESS_DIVISOR = 8


class ImagePreparation(nn.Module):
    """Normalises images. Channels stay last, and one grey channel is repeated for three means."""

    scale: Tensor
    shift: Tensor

    def __init__(self, info: DataInfo) -> None:
        super().__init__()
        self._channels, _, width = info.shape
        # Repeated for a whole line of pixels, since torch cannot vectorise over three channels.
        mean, std = (torch.tensor(each).repeat(width) for each in (info.mean, info.std))
        self.register_buffer("scale", 1 / ((255 if info.dtype == "uint8" else 1) * std))
        self.register_buffer("shift", mean / std)

    def forward(self, pixels: Tensor) -> Tensor:
        lines = pixels.expand(-1, -1, -1, self._channels).contiguous().flatten(2)
        scaled = (lines * self.scale).sub_(self.shift)
        return torch.unflatten(scaled, 2, (-1, self._channels)).permute(0, 3, 1, 2)


class TablePreparation(nn.Module):
    """Makes standardised numbers with gaps at 0, flags for gaps, one-hot categories and cycles of time."""

    numbers: Tensor
    flags: Tensor
    categorical: Tensor
    codes: Tensor
    means: Tensor
    deviations: Tensor
    limits: Tensor
    timed: Tensor
    frequencies: Tensor

    def __init__(self, info: DataInfo) -> None:
        super().__init__()
        numbers = {place: column for place, column in enumerate(info.columns) if "categories" not in column}
        categories = [
            (place, code)
            for place, column in enumerate(info.columns)
            for code in range(len(column.get("categories", ())))
        ]
        cycles = [
            (place, period) for place, column in numbers.items() for period in column.get("periods", ())
        ]
        places = {
            "numbers": list(numbers),
            "flags": [place for place, column in numbers.items() if column["flagged"]],
            "categorical": [place for place, _ in categories],
            "codes": [code for _, code in categories],
            "timed": [place for place, _ in cycles],
        }
        for name, values in places.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.int64))
        amounts = {
            "means": [column["mean"] for column in numbers.values()],
            "deviations": [column["std"] for column in numbers.values()],
            "frequencies": [2 * math.pi / period for _, period in cycles],
        }
        for name, amount in amounts.items():
            self.register_buffer(name, torch.tensor(amount, dtype=getattr(torch, info.dtype)))
        self.register_buffer(
            "limits", torch.tensor([each.get("limit", math.inf) for each in numbers.values()])
        )

    def forward(self, rows: Tensor) -> Tensor:
        scaled = ((rows[:, self.numbers] - self.means) / self.deviations).float().nan_to_num(0.0)
        within = scaled.clamp(-self.limits, self.limits)
        excess = scaled - within  # drawn in, and not cut off, so that far values keep their order
        parts = [within + excess.abs().log1p().copysign(excess) / EXCESS_DIVISOR]
        parts += [rows[:, self.flags].isnan(), rows[:, self.categorical] == self.codes]
        if len(self.timed):
            angles = rows[:, self.timed] * self.frequencies
            parts += [angles.sin().nan_to_num(0.0), angles.cos().nan_to_num(0.0)]
        return torch.cat([part.float() for part in parts], dim=1)


class TextPreparation(nn.Module):
    """Makes the ids and the attention mask that a Hugging Face model takes."""

    def __init__(self, info: DataInfo) -> None:
        super().__init__()
        self._padding = info.padding

    def forward(self, ids: Tensor) -> Batch:
        present = ids != ABSENT
        return Batch(
            {"input_ids": ids.long().where(present, self._padding), "attention_mask": present.long()}
        )


def preparation(info: DataInfo) -> nn.Module:
    """Return the module that turns raw rows into a model's inputs."""
    if info.kind == "text":
        return TextPreparation(info)
    if info.kind in ("tensor", "structured"):
        return nn.Identity()
    return ImagePreparation(info) if info.kind == "image" else TablePreparation(info)
