"""Muon (Jordan et al., 2024) for a model's hidden weights, with AdamW for its other parameters."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

MOMENTUM = 0.95
ADAMW_RMS = 0.2  # of AdamW's updates. Muon's are scaled to it, so one rate serves both (Liu et al., 2025)
# a, b and c of ax + bx³ + cx⁵. Each is the polynomial nearest to 1 on the range that the one before leaves,
# as in Amsel et al. (2025). Together they take singular values from 0.01 to 1 to within 0.28 of 1.
NEWTON_SCHULZ = ((8.0172, -22.941, 16.6113), (3.6119, -2.6521, 0.5123), (2.661, -1.9451, 0.4357))
WIDE = 2  # columns for each row, past which it is less work to iterate on the Gram matrix alone


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return the matrix with its singular values brought near to 1, in float32."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix.float()
    matrix = matrix / matrix.norm().clamp(min=1e-20)
    gram = matrix @ matrix.T
    bound = gram.norm().clamp(min=1e-20)  # on the largest singular value's square
    matrix, gram = matrix.mul_(bound.rsqrt()), gram.div_(bound)
    # A GPU may multiply in TF32, whose rounding would grow in the Gram matrix.
    on_gram, product = matrix.is_cpu and matrix.shape[1] > WIDE * len(matrix), None
    for step, (a, b, c) in enumerate(NEWTON_SCHULZ, 1):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        if on_gram:
            product = factor if product is None else factor @ product
        else:
            matrix = factor @ matrix
        if step < len(NEWTON_SCHULZ):
            gram = factor @ gram @ factor if on_gram else matrix @ matrix.T
    return matrix if product is None else product @ matrix


def hidden_weights(model: nn.Module, last_layer: str | None = None) -> list[nn.Parameter]:
    """Return the weight matrices and kernels, without embeddings and the first and last layers'.

    Layers count in the order that the model declares them, unless `last_layer` names the last.
    """
    weights, left_out = [], set()
    for path, module in model.named_modules():
        for name, parameter in module.named_parameters(path, recurse=False):
            if parameter.ndim < 2 or "weight" not in name or isinstance(module, nn.LayerNorm):
                continue
            weights.append(parameter)
            is_vector = parameter.numel() in (len(parameter), parameter.shape[1:].numel())
            if is_vector or path == last_layer or isinstance(module, nn.Embedding | nn.EmbeddingBag):
                left_out.add(parameter)
    left_out.update(weights[:1], [] if last_layer else weights[-1:])
    return [each for each in dict.fromkeys(weights) if each not in left_out]


class Muon(torch.optim.Optimizer):
    """Steps hidden weights by their orthogonalised momentum, and the other parameters by AdamW.

    Weight decay is decoupled, and spares biases and norms. No step waits for the device.
    """

    def __init__(
        self, model: nn.Module, lr: Tensor, weight_decay: float, last_layer: str | None = None
    ) -> None:
        hidden = dict.fromkeys(hidden_weights(model, last_layer))
        others = [each for each in model.parameters() if each not in hidden]
        groups: list[dict[str, Any]] = [
            {"params": list(hidden), "orthogonal": True},
            {"params": [each for each in others if each.ndim > 1]},
            {"params": [each for each in others if each.ndim <= 1], "weight_decay": 0.0},
        ]
        # `fused` has torch restore the step counts to the parameters' device.
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "orthogonal": False, "fused": True})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update the parameters that have gradients."""
        for group in self.param_groups:
            if gradients := {each: each.grad for each in group["params"] if each.grad is not None}:
                update = self._step_muon if group["orthogonal"] else self._step_adamw
                update(gradients, group["lr"], group["weight_decay"])

    def _step_muon(self, gradients: dict[Tensor, Tensor], lr: Tensor, weight_decay: float) -> None:
        kept = 1 - lr * weight_decay
        for weight, gradient in gradients.items():
            if not (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(weight)
            nesterov = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
            update = orthogonalised(nesterov.flatten(1))
            scale = ADAMW_RMS * max(update.shape) ** 0.5
            weight.mul_(kept).addcmul_(update.reshape(weight.shape), lr, value=-scale)

    def _step_adamw(self, gradients: dict[Tensor, Tensor], lr: Tensor, weight_decay: float) -> None:
        for parameter in gradients:
            if not (state := self.state[parameter]):
                state["exp_avg"], state["exp_avg_sq"] = (torch.zeros_like(parameter) for _ in range(2))
                state["step"] = torch.zeros((), dtype=torch.float32, device=parameter.device)
        means, squares, steps = (
            [self.state[each][key] for each in gradients] for key in ("exp_avg", "exp_avg_sq", "step")
        )
        adamw(
            list(gradients),
            list(gradients.values()),
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.99,
            lr=lr,
            weight_decay=weight_decay,
            eps=1e-8,
            maximize=False,
        )
