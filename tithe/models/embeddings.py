"""Piecewise-linear embeddings of a table's numbers (Gorishniy et al., 2022)."""

import torch
from torch import Tensor, nn

from tithe.data.dataset import DataInfo

GAIN = 12  # how much faster than a linear layer's weights the embeddings learn


def knots_by_input(data: DataInfo) -> dict[int, list[float]]:
    """Return the knots of the columns that have them, by their places among the prepared inputs."""
    numbers = (column for column in data.columns if "categories" not in column)  # these come first
    return {place: column["knots"] for place, column in enumerate(numbers) if "knots" in column}


class PiecewiseLinear(nn.Module):
    """Appends to the inputs `width` learnt functions of each that has knots.

    A function is linear between the knots, and constant outside them. It starts as 0.
    """

    places: Tensor
    starts: Tensor
    ends: Tensor
    origins: Tensor
    scales: Tensor

    def __init__(self, knots: dict[int, list[float]], width: int) -> None:
        super().__init__()
        longest = max(map(len, knots.values()))
        padded = torch.tensor([each + each[-1:] * (longest - len(each)) for each in knots.values()])
        starts, ends = padded[:, None, :-1].clone(), padded[:, None, 1:].clone()
        lengths = (ends - starts).mT
        pieces = (lengths > 0).sum(dim=1, keepdim=True)
        buffers = {
            "places": torch.tensor(list(knots)),
            "starts": starts,
            "ends": ends,
            "origins": torch.zeros_like(starts).clamp(starts, ends),
            # A weight is a piece's rise, so neighbouring values stay alike unless the labels tell them apart.
            "scales": torch.where(lengths > 0, GAIN / (lengths * pieces.sqrt()), 0),
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)
        self.weight = nn.Parameter(torch.zeros(len(knots), longest - 1, width))

    def forward(self, inputs: Tensor) -> Tensor:
        covered = inputs.T[self.places, :, None].clamp(self.starts, self.ends) - self.origins
        embedded = torch.bmm(covered, self.weight * self.scales)
        return torch.cat([inputs, embedded.transpose(0, 1).flatten(1)], dim=1)
