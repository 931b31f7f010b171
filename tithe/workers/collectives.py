"""Means over a batch that is spread over the ranks, with the gradients that one process would have."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional

_local_batch_norm = functional.batch_norm


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        dist.all_reduce(total := values.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return _Sum.apply(gradient)


def global_mean(values: Tensor, count: Tensor | int) -> tuple[Tensor, Tensor]:
    """Return the mean of all ranks' vectors, each of which is a mean of `count` things, and the total count.

    The gradients are right once they have been averaged over the ranks, as DistributedDataParallel does.
    """
    sums = _Sum.apply(torch.cat([values, values.new_ones(1)]) * count)
    total = sums[-1].detach()
    return sums[:-1] / total.clamp(min=torch.finfo(total.dtype).tiny), total


@contextmanager
def global_batch_norm() -> Iterator[None]:
    """Have batch normalisation take its statistics from all ranks' rows.

    Torch's SyncBatchNorm runs on GPUs alone, and takes the place of the model's own layers.
    """
    functional.batch_norm = _batch_norm
    try:
        yield
    finally:
        functional.batch_norm = _local_batch_norm


def _batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if not training:
        return _local_batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
    values, shape = input.float(), (-1, *[1] * (input.ndim - 2))
    variance, mean = (
        each.double() for each in torch.var_mean(values, [0, *range(2, input.ndim)], correction=0)
    )
    moments, count = global_mean(torch.cat([mean, variance + mean**2]), input.numel() // input.shape[1])
    mean, square = moments.chunk(2)
    variance = (square - mean**2).clamp(min=0)
    if running_mean is not None and running_var is not None:
        with torch.no_grad():
            running_mean.lerp_(mean.to(running_mean.dtype), momentum)
            running_var.lerp_((variance * count / (count - 1)).to(running_var.dtype), momentum)
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * scale
    return torch.addcmul(shift.float().view(shape), values, scale.float().view(shape)).to(input.dtype)
