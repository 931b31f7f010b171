"""Tries a user's model before it is trained, to learn how to read its outputs or why it cannot be used."""

import logging
import pickle
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from tithe.data.dataset import DataInfo
from tithe.data.device import DeviceData
from tithe.models.outputs import OutputForm, Scale, main_output
from tithe.selectors.probe import inference
from tithe.tasks.registry import task_of
from tithe.user_code import explain
from tithe.workers.errors import UnusableModelError
from tithe.workers.final_activation import (
    check_regression_range,
    classifier_scale,
    takes_logits,
    training_scale,
)
from tithe.workers.hooks import Hooks

logger = logging.getLogger(__name__)

LIGHTNING_STEPS = {"training_step": "loss", "configure_optimizers": "optimizer"}  # and the hook for each
ROWS_TRIED_ALONE = 8
MAX_BATCH_EFFECT = 0.35  # on a row's outputs, as a share of how much the rows' outputs differ

Forward = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Behaviour:
    """What the loop must know of a model. The defaults describe the built-in ones."""

    form: OutputForm = field(default_factory=OutputForm)
    training_scale: Scale = "logits"  # what is undone before the training loss
    raw_loss: bool = False  # hooks.loss takes the model's probabilities as they are


def examine(model: nn.Module, data: DeviceData, batch_size: int, hooks: Hooks) -> Behaviour:
    """Initialise lazy modules and find the model's behaviour, or raise UnusableModelError."""
    size = max(min(batch_size, len(data.train)), 2) + 1  # scoring uses larger batches than training
    sample, labels = next(
        data.train.batches(np.linspace(0, len(data.train) - 1, size).astype(np.int64), size)
    )
    sample, forward = sample.clone(memory_format=torch.contiguous_format), partial(_outputs, model, data.info)
    with torch.compiler.set_stance("force_eager"):  # or each batch size would be compiled
        with inference(model):
            outputs = _on_any_batch_size(forward, sample)
            needs_two_rows = check_rows_alone(
                lambda rows: forward(rows).reshape(len(rows), -1), sample, outputs
            )
        _check_state(model, sample)
        if task_of(data.info).output_kind != "logits":
            check_regression_range(model, sample, data.train.labels)
            return Behaviour(OutputForm("logits", needs_two_rows))
        with inference(model):
            scale = classifier_scale(model, sample, outputs.reshape(size, -1))
        in_training = scale if scale == "logits" else training_scale(model, sample)
    if in_training == "logits" or not hooks.loss or takes_logits(hooks.loss, outputs, labels):
        return Behaviour(OutputForm(scale, needs_two_rows), in_training)
    if (
        scale == "sigmoid" and outputs.numel() > size
    ):  # each was trained as a probability, so is only rescaled
        scale = "probabilities"
    return Behaviour(OutputForm(scale, needs_two_rows), raw_loss=True)


def check_rows_alone(forward: Forward, sample: Tensor, outputs: Tensor) -> bool:
    """Refuse a model whose rows affect each other. Return whether a lone row must be given a second."""
    outputs = outputs.reshape(len(sample), -1)
    close = partial(torch.allclose, rtol=1e-3, atol=1e-5, equal_nan=True)
    takes_one_row = False
    with suppress(Exception):
        if close(forward(sample[-1:]).flatten(), outputs[-1]):
            return False
        takes_one_row = True
    if not close(forward(sample).reshape(outputs.shape), outputs):  # it is random, so nothing can be compared
        return not takes_one_row
    paired = torch.stack(
        [forward(torch.cat([row, row]))[0].flatten() for row in sample[-ROWS_TRIED_ALONE:].split(1)]
    )
    batched, spread = outputs[-len(paired) :], (outputs - outputs.mean(dim=0)).abs().mean()
    if not close(paired, batched) and (paired - batched).abs().mean() > MAX_BATCH_EFFECT * spread:
        raise UnusableModelError(
            "the model's output for a row depends on the other rows in its batch, even in evaluation, so its "
            "predictions would not match its scores. Look for a softmax or mean over dim 0, an RNN or "
            "transformer without batch_first=True, or BatchNorm with track_running_stats=False"
        )
    return True


def _outputs(model: nn.Module, info: DataInfo, rows: Tensor) -> Tensor:
    outputs = main_output(model(rows.clone()))
    shapes = [(len(rows), info.outputs), *([(len(rows),), (len(rows), 1)] if info.outputs <= 2 else [])]
    if not isinstance(outputs, Tensor) or outputs.shape not in shapes:
        found = (
            f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
        )
        wanted = task_of(info).output_kind
        raise UnusableModelError(f"the model must return {wanted} of shape {shapes[0]} here, not {found}")
    return outputs.float()


def _on_any_batch_size(forward: Forward, sample: Tensor) -> Tensor:
    """The sample's outputs. A model that fails at every size keeps its own error."""
    rows = sample[:2]
    try:
        forward(rows)
        return forward(rows := sample)
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        for other in (sample[:-1], sample[:2], sample[:1]):
            try:
                forward(other)
            except Exception:
                continue
            raise UnusableModelError(
                f"the model takes a batch of {len(other)} but not of {len(rows)} rows, and scoring uses "
                f"any number. Take the batch size from the input, as x.shape[0]{_place(error)}. "
                f"It failed with: {explain(error).splitlines()[0]}"
            ) from None
        raise


def _place(error: Exception) -> str:
    """Name the last line of the user's own that the error passed through."""
    libraries = (Path(torch.__file__).parent, Path(__file__).parents[1])
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not any(Path(frame.filename).is_relative_to(each) for each in libraries):
            return f", in {Path(frame.filename).name}, line {frame.lineno}"
    return ""


def check_lightning(model: nn.Module, hooks: Hooks) -> None:
    """Refuse, for the built-in loop, a LightningModule with steps of its own that no hook replaces."""
    classes = type(getattr(model, "_orig_mod", model)).__mro__  # torch.compile wraps it
    names = [each.__name__ for each in classes]
    own = classes[: names.index("LightningModule")] if "LightningModule" in names else ()
    steps = {step: hook for step, hook in LIGHTNING_STEPS.items() if any(step in vars(each) for each in own)}
    if ignored := {step: hook for step, hook in steps.items() if not getattr(hooks, hook)}:
        raise UnusableModelError(
            f"{names[0]} is a LightningModule, and Tithe's loop would not run its {' or '.join(ignored)}. "
            f"Move that code to {' and '.join(f'hooks.{hook}' for hook in ignored.values())}. Or have "
            "Lightning train it, which needs a training_step in every configuration, and no `hooks`"
        )
    for step, hook in steps.items():
        logger.warning("%s.%s is not run: hooks.%s takes its place", names[0], step, hook)


def _check_state(model: nn.Module, sample: Tensor) -> None:
    """Check that all of the model's state exists and can be saved."""
    if any(map(is_lazy, model.parameters())):  # a lazy layer may run in training alone
        with torch.no_grad():
            model(sample.clone())
    for name, value in model.state_dict(keep_vars=True).items():
        if is_lazy(value):
            raise UnusableModelError(
                f"{name} belongs to a lazy layer that forward never runs, so it has no size. Remove the layer"
            )
        try:
            isinstance(value, Tensor) or pickle.dumps(value)
        except Exception as error:
            raise UnusableModelError(
                f"{name} cannot be saved ({error}). Return only values that pickle from get_extra_state"
            ) from None
