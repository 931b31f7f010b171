"""Dropout that is quick on a CPU, where torch draws each value's fate alone and on one thread."""

import numpy as np
import torch
from torch import Tensor, nn

FEWEST_VALUES = 8192  # below which seeding a generator costs what it saves
LEVELS = 2**16


class QuickDropout(nn.Dropout):
    """Takes four 16-bit draws from each of NumPy's numbers. It is seeded from torch's generator."""

    def forward(self, input: Tensor) -> Tensor:
        dropped = round(self.p * LEVELS)
        usual = not self.training or not 0 < dropped < LEVELS or torch.compiler.is_compiling()
        if usual or not input.is_cpu or input.is_nested or (count := input.numel()) < FEWEST_VALUES:
            return super().forward(input)
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-count // 4))
        draws = torch.from_numpy(bits.view(np.int16)[:count]).float()
        mask = draws.ge_(dropped - LEVELS // 2).mul_(LEVELS / (LEVELS - dropped)).to(input.dtype)
        return input.mul_(mask.view(input.shape)) if self.inplace else input * mask.view(input.shape)


def quicken_dropout(model: nn.Module) -> None:
    """Have the model's plain dropout layers draw that way."""
    for layer in model.modules():
        if type(layer) is nn.Dropout:
            layer.__class__ = QuickDropout
