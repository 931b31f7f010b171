"""The first-order optimisers and the learning-rate schedule."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from tithe.hyperparameters import Config
from tithe.workers.errors import UnusableModelError
from tithe.workers.hooks import Hooks
from tithe.workers.muon import Muon
from tithe.workers.optimizer_state import restore_whole_state, whole_state

WSD_DECAY_SHARE = 0.3


def build_optimizer(parameters: Iterable[nn.Parameter], config: Config, lr: Tensor) -> torch.optim.Optimizer:
    """Build one of torch's optimisers. Its rate is a tensor, which can change inside a CUDA graph too."""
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


@dataclass(frozen=True)
class OptimizerState:
    """Saves and restores a built-in optimiser."""

    optimizer: torch.optim.Optimizer

    def state_dict(self) -> dict[str, Any]:
        """Return the optimiser's state."""
        return self.optimizer.state_dict()

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Restore the state, but keep the optimiser's groups: their live rate, and its device's options."""
        optimizer = self.optimizer
        rates = [group["lr"] for group in optimizer.param_groups]
        optimizer.load_state_dict(optimizer.state_dict() | {"state": saved["state"]})
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate


def cosine(progress: float) -> float:
    """Return the cosine schedule's factor, from 1 down to 0."""
    return (1 + math.cos(math.pi * progress)) / 2


SCHEDULES: dict[str, Callable[[float], float]] = {
    "cosine": cosine,
    "constant": lambda progress: 1.0,
    "linear": lambda progress: 1 - progress,
    "wsd": lambda progress: min((1 - progress) / WSD_DECAY_SHARE, 1.0),
}


def schedule_factor(schedule: str, warmup_share: float, progress: float) -> float:
    """Return the learning rate's factor: a linear rise from 0, and then the schedule over what is left."""
    if progress < warmup_share:
        return progress / warmup_share
    return SCHEDULES[schedule]((progress - warmup_share) / (1 - warmup_share))


class ScheduledOptimizer:
    """A model's optimiser and its schedule: the loop's own, or the user's."""

    def __init__(self, model: nn.Module, config: Config, hooks: Hooks, device: torch.device) -> None:
        self._config, self._hooks, self._device = config, hooks, device
        self._parameters = list(model.parameters())
        if hooks.optimizer:
            self.optimizer: torch.optim.Optimizer = hooks.optimizer(model, dict(config))
            if not isinstance(self.optimizer, torch.optim.Optimizer):
                raise UnusableModelError(
                    f"hooks.optimizer returned {type(self.optimizer).__name__}, not an optimiser"
                )
            rates = [group.get("lr") for group in self.optimizer.param_groups]
        else:
            rate = torch.tensor(float(config["lr"]), device=device)
            self.optimizer = (
                Muon(model, rate, config["weight_decay"], hooks.last_layer)
                if config["optimizer"] == "muon"
                else build_optimizer(self._parameters, config, rate)
            )
            rates = [config["lr"]] * len(self.optimizer.param_groups)
        self._rates = [rate if rate is None else float(rate) for rate in rates]  # None if it sets its own
        self._takes_sparse = _takes_sparse(self.optimizer)
        closure = inspect.signature(self.optimizer.step).parameters.get("closure")
        self.needs_closure = closure is not None and closure.default is closure.empty
        self._may_need_closure = closure is not None and hooks.optimizer is not None
        self._has_modes = all(callable(getattr(self.optimizer, mode, None)) for mode in ("train", "eval"))
        self._set_mode("train")

    def set_progress(self, progress: float) -> None:
        """Set the learning rates for this share of the schedule, from 0 to 1."""
        if self._hooks.schedule:
            factor = float(self._hooks.schedule(progress, dict(self._config)))
        else:
            factor = schedule_factor(self._config["schedule"], self._config["warmup_share"], progress)
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            if rate is None:
                continue
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate * factor)
            else:
                group["lr"] = rate * factor

    def step(self, backward: Callable[[], Tensor]) -> Tensor:
        """Take one step, and return the loss from before it. `backward` makes gradients and that loss."""
        loss = self._gradients(backward)
        if not self.needs_closure:
            try:
                self.optimizer.step()
            except (AssertionError, RuntimeError, TypeError, ValueError):
                if not self._may_need_closure:
                    raise
                self.needs_closure = True  # SAM, for one, declares it optional and then demands it
            self._may_need_closure = False
        if self.needs_closure:
            closure: Any = torch.enable_grad()(lambda: self._gradients(backward))
            self.optimizer.step(closure)
        return loss

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Give the model the weights to be scored, which a schedule-free optimiser keeps apart."""
        # Switching back rounds them, and a continued trial must equal an unbroken one.
        trained = [each.detach().clone() for each in self._parameters] if self._has_modes else []
        self._set_mode("eval")
        yield
        self._set_mode("train")
        for parameter, values in zip(self._parameters, trained, strict=False):
            parameter.detach().copy_(values)

    def state_dict(self) -> dict[str, Any]:
        """Return the optimiser's state."""
        return whole_state(self.optimizer) if self._hooks.optimizer else self.optimizer.state_dict()

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        if self._hooks.optimizer:
            restore_whole_state(self.optimizer, saved, self._device)
        else:
            OptimizerState(self.optimizer).load_state_dict(saved)

    def _set_mode(self, mode: str) -> None:
        if self._has_modes:
            getattr(self.optimizer, mode)()

    def _gradients(self, backward: Callable[[], Tensor]) -> Tensor:
        self.optimizer.zero_grad()
        loss = backward()
        gradients = []
        for parameter in self._parameters:
            if (gradient := parameter.grad) is None:
                continue
            if gradient.is_sparse:
                gradient = parameter.grad = gradient.coalesce() if self._takes_sparse else gradient.to_dense()
            gradients.append(gradient.values() if gradient.is_sparse else gradient)
        if limit := self._config["clip_norm"]:
            norm = nn.utils.get_total_norm(gradients, foreach=True)
            torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1.0))
        return loss.detach()


def _takes_sparse(optimizer: torch.optim.Optimizer) -> bool:
    """Whether sparse gradients are left sparse. Muon and torch's other optimisers get them dense."""
    if type(optimizer) in (torch.optim.SGD, torch.optim.Adagrad):
        return not any(group["weight_decay"] or group["fused"] for group in optimizer.param_groups)
    known = isinstance(optimizer, Muon) or optimizer.__module__.startswith("torch.")
    return isinstance(optimizer, torch.optim.SparseAdam) or not known
