"""The operations on a cell's edges. Those with weights expect an input that has been through ReLU."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tithe.models import cell_spaces as names


def norm(channels: int, searching: bool, affine: bool = False) -> nn.BatchNorm2d:
    """Build a batch normalisation.

    A supernet always uses the batch's statistics: running ones go stale whenever an edge is changed.
    """
    return nn.BatchNorm2d(channels, affine=affine or not searching, track_running_stats=not searching)


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    """Build a convolution with no bias, padded to keep the side."""
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


class FactorisedReduction(nn.Module):
    """Halves the side with two 1x1 convolutions, one offset by a pixel."""

    def __init__(self, inputs: int, outputs: int, searching: bool) -> None:
        super().__init__()
        self.even, self.odd = conv(inputs, outputs - outputs // 2, 1), conv(inputs, outputs // 2, 1)
        self.norm = norm(outputs, searching)

    def forward(self, inputs: Tensor) -> Tensor:
        height, width = inputs.shape[2:]
        if height % 2 or width % 2:
            inputs = functional.pad(inputs, (0, width % 2, 0, height % 2))
        halves = [self.even(inputs[:, :, ::2, ::2]), self.odd(inputs[:, :, 1::2, 1::2])]
        normalised: Tensor = self.norm(torch.cat(halves, dim=1))
        return normalised


class Noise(nn.Module):
    """Returns Gaussian noise in place of its input."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.randn_like(inputs[:, :, :: self.stride, :: self.stride])


def _separable(channels: int, kernel: int, stride: int, dilation: int, searching: bool) -> list[nn.Module]:
    padding = dilation * (kernel // 2)
    depthwise = nn.Conv2d(channels, channels, kernel, stride, padding, dilation, groups=channels, bias=False)
    return [depthwise, conv(channels, channels, 1), norm(channels, searching)]


def build_operation(
    name: str, channels: int, stride: int, searching: bool, normalise_pools: bool
) -> nn.Module:
    """Build an edge's operation from its name."""
    match name:
        case names.SKIP:
            return nn.Identity() if stride == 1 else FactorisedReduction(channels, channels, searching)
        case names.NOISE:
            return Noise(stride)
        case names.MAX | names.AVG:
            average = nn.AvgPool2d(3, stride, 1, count_include_pad=False)
            pool = nn.MaxPool2d(3, stride, 1) if name == names.MAX else average
            return nn.Sequential(pool, norm(channels, searching)) if normalise_pools else pool
        case names.CONV1 | names.CONV3:
            return nn.Sequential(conv(channels, channels, int(name[-1]), stride), norm(channels, searching))
        case names.DIL3 | names.DIL5:
            return nn.Sequential(*_separable(channels, int(name[-1]), stride, 2, searching))
        case names.SEP3 | names.SEP5:
            first, second = (_separable(channels, int(name[-1]), step, 1, searching) for step in (stride, 1))
            return nn.Sequential(*first, nn.ReLU(inplace=True), *second)
    raise ValueError(f"unknown operation {name!r}")


def has_weights(name: str, stride: int) -> bool:
    """Return whether an operation has a convolution."""
    return "conv" in name or (name == names.SKIP and stride > 1)
