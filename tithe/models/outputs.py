"""Whatever a model returns, as one row of logits or predictions for each input."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from tithe.data.items import Inputs, with_first_again
from tithe.models.calling import run_model

# A log-softmax is logits already. Sigmoids are each class's own probability, and need not add up to 1.
Scale = Literal["logits", "probabilities", "sigmoid", "log-sigmoid"]

LEAST_PROBABILITY = 1e-30  # its reciprocal, the logarithm's gradient, is still finite
LEAST_COMPLEMENT = 2**-25  # float32 rounds a probability nearer to 1 than this to 1


@dataclass(frozen=True)
class OutputForm:
    """How to read a model's outputs in evaluation. An export stores it."""

    scale: Scale = "logits"
    needs_two_rows: bool = False  # as a model with a bare squeeze() does


@dataclass(frozen=True)
class WithLoss:
    """The outputs of a model that computes its own loss."""

    logits: Tensor
    loss: Tensor


def carried_loss(returned: Any) -> Any:
    """Return the loss among a model's outputs, if there is one."""
    return returned.get("loss") if isinstance(returned, Mapping) else getattr(returned, "loss", None)


def main_output(returned: Any) -> Any:
    """Unwrap the logits, which Hugging Face models, among others, return inside an object."""
    if isinstance(returned, Mapping):
        return returned.get("logits", returned)
    return returned[0] if type(returned) in (tuple, list) else getattr(returned, "logits", returned)


def with_spare_row(model: nn.Module, inputs: Inputs) -> Tensor:
    """Run the model with one row repeated, so that it never sees a batch of one."""
    outputs: Tensor = main_output(run_model(model, with_first_again(inputs)))
    return outputs[:-1]


def to_logits(returned: Any, scale: Scale) -> Any:
    """Undo a final softmax or sigmoid. Logits, and a regression's predictions, are left as they are."""
    if scale == "logits":
        return returned
    outputs = main_output(returned).float()
    probabilities = outputs.exp() if scale == "log-sigmoid" else outputs
    logs = probabilities.clamp(min=LEAST_PROBABILITY).log()
    return logs if scale == "probabilities" else logs - (1 - probabilities).clamp(min=LEAST_COMPLEMENT).log()


def as_rows(returned: Any, classes: int, axis: int = 1) -> Tensor:
    """Return a row of outputs for each input. A lone logit z becomes (0, z), with the same cross-entropy."""
    outputs: Tensor = main_output(returned)
    outputs = outputs[:, None] if outputs.ndim == 1 else outputs
    if classes == 2 and outputs.shape[axis] == 1:
        return torch.cat([torch.zeros_like(outputs), outputs], dim=axis)
    return outputs
