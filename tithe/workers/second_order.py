"""Full-batch descent on a subset by SciPy's conjugate gradient or L-BFGS, a chunk of rows at a time."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

Vector = NDArray[np.float64]

METHODS = {"cg": "CG", "lbfgs": "L-BFGS-B"}


class _SpentError(Exception):
    pass


def minimise(
    method: str,
    model: nn.Module,
    chunk_losses: Callable[[], Iterable[Tensor]],
    weight_decay: float,
    evaluations: int,
) -> float:
    """Leave the model at the best point of so many passes, and return its loss.

    `chunk_losses` makes one pass, with the same random numbers each time. Its values add up to the loss.
    """
    from scipy.optimize import minimize

    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    best_point, best_loss, used = _flat(parameters), math.inf, 0

    def evaluate(point: Vector) -> tuple[float, Vector]:
        nonlocal best_point, best_loss, used
        if used == evaluations:
            raise _SpentError
        used += 1
        _assign(parameters, point)
        model.zero_grad()
        loss = weight_decay * float(point @ point) / 2
        for part in chunk_losses():
            part.backward()
            loss += part.item()
        if loss < best_loss:
            best_point, best_loss = point.copy(), loss
        gradient = _flat(torch.zeros_like(each) if each.grad is None else each.grad for each in parameters)
        return loss, gradient + weight_decay * point

    with suppress(_SpentError):
        while True:  # a line search that fails at a ReLU's kink ends the method, which then starts afresh
            before = best_loss
            minimize(evaluate, best_point, jac=True, method=METHODS[method], tol=0)
            if not best_loss < before:
                break
    _assign(parameters, best_point)
    return best_loss


def _flat(tensors: Iterable[Tensor]) -> Vector:
    return torch.cat([tensor.detach().to_dense().reshape(-1) for tensor in tensors]).cpu().double().numpy()


def _assign(parameters: list[nn.Parameter], point: Vector) -> None:
    """In place, so that each keeps its memory layout."""
    values = torch.tensor(point).split([parameter.numel() for parameter in parameters])
    with torch.no_grad():
        for parameter, value in zip(parameters, values, strict=True):
            parameter.copy_(value.view(parameter.shape))
