"""The gradient that moves a supernet's architecture weights."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call

from tithe.models.supernet import MixedNetwork
from tithe.workers.scoring import Scoring
from tithe.workers.subsets import Batch

PROBE_DISTANCE = 0.01  # between the weights and each point of the finite difference


def first_order(
    model: MixedNetwork[Any, Any], guide: Batch, autocast: Callable[[], torch.autocast], scoring: Scoring
) -> Tensor:
    """Return the guide loss's gradient for alpha alone, which spares autograd every weight's."""
    with autocast():
        loss = scoring.loss(model(*guide[:2]), *guide[1:])
    return _gradients(loss, [model.alpha])[0]


def second_order(
    model: MixedNetwork[Any, Any],
    guide: Batch,
    train: Batch,
    optimizer: torch.optim.Optimizer,
    scoring: Scoring,
) -> Tensor:
    """Return the guide loss's gradient after a trial step of the weights, which itself depends on alpha.

    Always in float32: bfloat16 would round the finite difference away.
    """
    names, weights = zip(*model.network.named_parameters(prefix="network"), strict=True)
    settings = optimizer.param_groups[0]

    def loss_at(moves: list[Tensor], scale: Tensor, batch: Batch) -> Tensor:
        moved = {
            name: weight + scale * move for name, weight, move in zip(names, weights, moves, strict=True)
        }
        return scoring.loss(functional_call(model, moved, batch[0]), *batch[1:])

    steps = _gradients(scoring.loss(model(train[0]), *train[1:]), list(weights))
    for index, weight in enumerate(weights):
        momentum = optimizer.state.get(weight, {}).get("momentum_buffer", 0)
        steps[index] = (
            steps[index] + settings["weight_decay"] * weight.detach() + settings["momentum"] * momentum
        )
    direct, *direction = _gradients(loss_at(steps, -settings["lr"], guide), [model.alpha, *weights])

    scale = PROBE_DISTANCE / torch.nn.utils.get_total_norm(direction).clamp(min=1e-12)
    with torch.random.fork_rng([direct.device] if direct.is_cuda else []):  # both sides get the same noise
        (above,) = _gradients(loss_at(direction, scale, train), [model.alpha])
    (below,) = _gradients(loss_at(direction, -scale, train), [model.alpha])
    gradient: Tensor = direct - settings["lr"] * (above - below) / (2 * scale)
    return gradient


def _gradients(loss: Tensor, inputs: list[Tensor]) -> list[Tensor]:
    """Zero for whatever the decisions so far have cut off from the output."""
    return list(torch.autograd.grad(loss, inputs, materialize_grads=True))
