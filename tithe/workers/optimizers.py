"""The first-order optimisers and the learning-rate schedule."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from tithe.errors import TitheError
from tithe.hyperparameters import Config
from tithe.workers.hooks import Hooks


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


class Descent:
    """A model's optimiser and its schedule: the loop's own, or the user's."""

    def __init__(self, model: nn.Module, config: Config, hooks: Hooks, device: torch.device) -> None:
        self._config, self._schedule = config, hooks.schedule
        if hooks.optimizer:
            self.optimizer: torch.optim.Optimizer = hooks.optimizer(model, dict(config))
            if not isinstance(self.optimizer, torch.optim.Optimizer):
                raise TitheError(
                    f"hooks.optimizer returned {type(self.optimizer).__name__}, not an optimiser"
                )
            self._rates = [float(group["lr"]) for group in self.optimizer.param_groups]
        else:
            self._rates = [float(config["lr"])]
            rate = torch.tensor(self._rates[0], device=device)
            self.optimizer = build_optimizer(model.parameters(), config, rate)

    def set_progress(self, progress: float) -> None:
        """`progress` runs from 0 to 1 over the longest run. Shorter rungs stop part-way."""
        if self._schedule:
            factor = float(self._schedule(progress, dict(self._config)))
        else:
            factor = cosine(progress) if self._config["schedule"] == "cosine" else 1
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate * factor)
            else:
                group["lr"] = rate * factor
