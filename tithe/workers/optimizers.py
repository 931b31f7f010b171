import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from tithe.hyperparameters import Config


def build_optimizer(
    parameters: Iterable[nn.Parameter], config: Config, lr: torch.Tensor
) -> torch.optim.Optimizer:
    """The rate is a tensor, so that a schedule can change it inside a CUDA graph too."""
    common: dict[str, Any] = {"lr": lr, "weight_decay": config["weight_decay"]}
    match config["optimizer"]:
        case "sgd":
            return torch.optim.SGD(parameters, momentum=config["momentum"], fused=True, **common)
        case "adam":
            return torch.optim.Adam(parameters, fused=True, capturable=lr.is_cuda, **common)
        case "adamw":
            return torch.optim.AdamW(parameters, fused=True, capturable=lr.is_cuda, **common)
        case "adadelta":  # torch has no fused form of it
            return torch.optim.Adadelta(parameters, foreach=True, capturable=lr.is_cuda, **common)
    raise ValueError(f"unknown optimizer {config['optimizer']!r}")


def learning_rate(config: Config, progress: float) -> float:
    """The rate when `progress`, from 0 to 1, of the longest run has passed. Shorter rungs stop part-way."""
    factor = (1 + math.cos(math.pi * progress)) / 2 if config["schedule"] == "cosine" else 1
    return float(config["lr"] * factor)
