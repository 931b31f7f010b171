"""The loss, the optimisers and the learning-rate schedule."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tithe.hyperparameters import Config
from tithe.models.cell_networks import WithAuxiliary


def batch_loss(output: Tensor | WithAuxiliary, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    if isinstance(output, WithAuxiliary):
        main, auxiliary = (
            batch_loss(logits, labels, weights) for logits in (output.logits, output.auxiliary)
        )
        return main + output.weight * auxiliary
    if weights is None:
        return functional.cross_entropy(output, labels)
    return (functional.cross_entropy(output, labels, reduction="none") * weights).sum() / weights.sum()


def build_optimizer(parameters: Iterable[nn.Parameter], config: Config, lr: Tensor) -> torch.optim.Optimizer:
    """The rate is a tensor, so that a schedule can change it inside a CUDA graph too."""
    common: dict[str, Any] = {"lr": lr, "weight_decay": config["weight_decay"]}
    match config["optimizer"]:
        case "sgd":
            nesterov = config["nesterov"] and config["momentum"] > 0
            return torch.optim.SGD(
                parameters, momentum=config["momentum"], nesterov=nesterov, fused=True, **common
            )
        case "adam":
            return torch.optim.Adam(parameters, fused=True, capturable=lr.is_cuda, **common)
        case "adamw":
            return torch.optim.AdamW(parameters, fused=True, capturable=lr.is_cuda, **common)
        case "adadelta":  # torch has no fused form of it
            return torch.optim.Adadelta(parameters, foreach=True, capturable=lr.is_cuda, **common)
    raise ValueError(f"unknown optimizer {config['optimizer']!r}")


def restore_optimizer(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """It keeps its own groups: their live rate tensor, and the options that suit its device."""
    rates = [group["lr"] for group in optimizer.param_groups]
    optimizer.load_state_dict(
        {"state": saved["state"], "param_groups": optimizer.state_dict()["param_groups"]}
    )
    for group, rate in zip(optimizer.param_groups, rates, strict=True):
        group["lr"] = rate


def cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def learning_rate(config: Config, progress: float) -> float:
    """The rate when `progress`, from 0 to 1, of the longest run has passed. Shorter rungs stop part-way."""
    return float(config["lr"] * (cosine(progress) if config["schedule"] == "cosine" else 1))
