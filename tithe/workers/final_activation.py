"""Finds a model's final activation from the values that its outputs can take, however it is written.

Untrained logits are small, and can pass for probabilities. So the model is also run with every layer's result
replaced by large noise: what bounds the outputs then comes after the last layer.
"""

import copy
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from tithe.data.dataset import Labels
from tithe.data.items import Inputs
from tithe.models.calling import run_model
from tithe.models.outputs import Scale, main_output
from tithe.selectors.probe import inference
from tithe.workers.errors import UnusableModelError

LAYER_OPERATIONS = {"addmm", "addmv", "baddbmm", "bmm", "convolution", "embedding", "mm", "mv"}
TAKING_LOGITS = {"binary_cross_entropy_with_logits", "cross_entropy", "log_softmax", "sigmoid", "softmax"}
NOISE = 1e4
NOISY_ROWS = 32
MAX_UNREACHABLE_VARIANCE = 0.01  # of a regression's targets


class _NoisyLayers(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self._rng = np.random.default_rng(0)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        weighted = name == "mul" and any(isinstance(each, nn.Parameter) for each in args)
        if (weighted or name in LAYER_OPERATIONS) and result.is_floating_point():
            # One value for each row and channel, which pooling cannot average away.
            shape = [*result.shape[:2], *[1] * (result.ndim - 2)]
            result.copy_(torch.tensor(self._rng.normal(0, NOISE, shape), dtype=result.dtype))
        return result


def classifier_scale(model: nn.Module, sample: Inputs, outputs: Tensor) -> Scale:
    """Tell logits from probabilities. `outputs` are the model's for the sample, in its present mode."""
    lone = outputs.shape[1] == 1
    if _are_probabilities(outputs):
        if not lone and torch.allclose(outputs.sum(dim=1), outputs.new_ones(()), atol=1e-4):
            return "probabilities"
    elif not (lone and outputs.max() <= 0):
        return "logits"
    extremes = _extreme_outputs(model, sample)
    if (
        lone
        and outputs.max() in (0, 1)
        and bool((torch.cat([outputs.flatten(), extremes.flatten().to(outputs)]) == outputs.max()).all())
    ):
        raise UnusableModelError(
            f"the model returns {outputs.max():g} for every row, as a softmax over one output does. "
            "Remove the softmax, or give the last layer data.outputs outputs"
        )
    if _spans_probabilities(extremes):
        return "sigmoid"
    return "log-sigmoid" if lone and _spans_probabilities(extremes.exp()) else "logits"


def training_scale(model: nn.Module, sample: Inputs, axis: int = 1) -> Scale:
    """Return the scale in training mode: some models apply their softmax only in evaluation."""
    model = _scratch_copy(model)
    model.train()
    with torch.no_grad():
        outputs = main_output(run_model(model, sample.clone()))
    return classifier_scale(model, sample, by_class(outputs.float(), axis))


def by_class(outputs: Tensor, axis: int) -> Tensor:
    """Return outputs with a column for each class, and a row for each row, pixel or token."""
    return outputs[:, None] if outputs.ndim == 1 else outputs.movedim(axis, -1).flatten(0, -2)


def check_regression_range(model: nn.Module, sample: Inputs, targets: Labels) -> None:
    """Refuse a final activation that keeps the model from its standardised targets."""
    with inference(model):
        outputs = _extreme_outputs(model, sample).flatten()
        low, high = (
            float(bound) if (outputs == bound).sum() >= NOISY_ROWS / 8 else unbounded
            for bound, unbounded in ((outputs.min(), -math.inf), (outputs.max(), math.inf))
        )
        unreachable = np.square(targets - targets.clip(low, high)).mean()
        if (
            low == high
            or unreachable <= MAX_UNREACHABLE_VARIANCE
            or _bounds_are_learnt(model, sample, low, high)
        ):
            return
    raise UnusableModelError(
        f"the model's outputs stay between {low:.3g} and {high:.3g}, but Tithe standardises a regression's "
        f"targets, which then run from {targets.min():.3g} to {targets.max():.3g}. Remove the activation "
        "after its last layer (such as Sigmoid, Tanh, ReLU or Softplus): predictions still come back in the "
        "target's own units"
    )


def takes_logits(loss: Callable[..., Any], outputs: Tensor, labels: Tensor) -> bool:
    """Return whether a loss hook applies a softmax or sigmoid of its own, as cross-entropy does."""
    found = []

    class Watching(TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if getattr(func, "__name__", "") in TAKING_LOGITS and args:
                found.append(args[0].untyped_storage().data_ptr() == outputs.untyped_storage().data_ptr())
            return func(*args, **(kwargs or {}))

    with Watching(), torch.no_grad():
        loss(outputs, labels)
    return any(found)


def _are_probabilities(values: Tensor) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1 + 1e-6)


def _spans_probabilities(values: Tensor) -> bool:
    return _are_probabilities(values) and bool(values.max() - values.min() > 0.5)


def _extreme_outputs(model: nn.Module, sample: Inputs) -> Tensor:
    """The outputs under noise, or NaN if the model rejects it."""
    model, rows = _scratch_copy(model), sample[:NOISY_ROWS]
    with suppress(Exception), torch.no_grad(), _NoisyLayers():
        passes = [
            main_output(run_model(model, rows.clone())) for _ in range(math.ceil(NOISY_ROWS / len(rows)))
        ]
        return torch.cat(passes).reshape(len(passes) * len(rows), -1).float()
    return torch.full((1, 1), math.nan)


def _bounds_are_learnt(model: nn.Module, sample: Inputs, low: float, high: float) -> bool:
    """Whether a parameter, such as a scale after a tanh, can move the outputs that lie at a bound."""
    model = _scratch_copy(model)
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):  # its RNNs have no backward in eval
        with _NoisyLayers():
            outputs = main_output(run_model(model, sample[:NOISY_ROWS].clone())).float()
        bounded = outputs[((outputs == low) | (outputs == high)) & outputs.isfinite()]
        trained = [each for each in model.parameters() if each.requires_grad]
        gradients = torch.autograd.grad((bounded + 0.5).square().sum(), trained, allow_unused=True)
    return any(bool((each.to_dense().abs() > 1e-3).any()) for each in gradients if each is not None)


def _scratch_copy(model: nn.Module) -> nn.Module:
    """A copy that shares the parameters, so that probing changes none of the model's statistics or caches."""
    with suppress(Exception):
        return copy.deepcopy(model, {id(each): each for each in model.parameters()})
    return model
