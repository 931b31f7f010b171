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

from tithe.data.dataset import Indices
from tithe.data.device import DeviceData
from tithe.data.items import Inputs, with_first_again
from tithe.models.calling import run_model
from tithe.models.outputs import OutputForm, Scale, main_output
from tithe.selectors.probe import inference
from tithe.tasks.base import Task
from tithe.tasks.registry import task_of
from tithe.user_code import explain
from tithe.workers.errors import UnusableModelError
from tithe.workers.final_activation import (
    by_class,
    check_regression_range,
    classifier_scale,
    takes_logits,
    training_scale,
)
from tithe.workers.hooks import Hooks
from tithe.workers.own_loss import has_own_loss, label_parameter

logger = logging.getLogger(__name__)

LIGHTNING_STEPS = {"training_step": "loss", "configure_optimizers": "optimizer"}  # and the hook for each
ROWS_TRIED_ALONE = 8
MAX_BATCH_EFFECT = 0.35  # on a row's outputs, as a share of how much the rows' outputs differ
MAX_PADDING_EFFECT = 0.2  # likewise; a convolution sees a little of the padding, whatever the mask

Forward = Callable[[Inputs], Tensor]


@dataclass(frozen=True)
class Behaviour:
    """What the loop must know of a model. The defaults describe the built-in ones."""

    form: OutputForm = field(default_factory=OutputForm)
    training_scale: Scale = "logits"  # what is undone before the training loss
    raw_loss: bool = False  # hooks.loss takes the model's probabilities as they are
    label_parameter: str | None = None  # of a `forward` that computes its own loss


def examine(model: nn.Module, data: DeviceData, batch_size: int, hooks: Hooks) -> Behaviour:
    """Initialise lazy modules and find the model's behaviour, or raise UnusableModelError."""
    size = max(min(batch_size, len(data.train)), 2) + 1  # scoring uses larger batches than training
    positions, task = np.linspace(0, data.train.sampled - 1, size).astype(np.int64), task_of(data.info)
    sample, labels = next(data.train.batches(positions, size))
    takes_labels = label_parameter(model, task)
    sample, forward = (
        sample.clone(memory_format=torch.contiguous_format),
        partial(_outputs, model, task, labels),
    )
    with torch.compiler.set_stance("force_eager"):  # or each batch size would be compiled
        with inference(model):
            outputs = _on_any_batch_size(forward, sample)
            needs_two_rows = check_rows_alone(
                lambda rows: forward(rows).reshape(len(rows), -1), sample, outputs
            )
            if data.info.is_padded and not data.train.varies:
                _check_padding(model, data, positions, outputs)
        _check_state(model, sample)
        if takes_labels and (hooks.loss or not has_own_loss(model, task, takes_labels, sample, labels)):
            takes_labels = None
        if task.output_kind != "logits":
            check_regression_range(model, sample, data.train.labels)
            return Behaviour(OutputForm("logits", needs_two_rows), label_parameter=takes_labels)
        with inference(model):
            scale = classifier_scale(model, sample, by_class(outputs, task.class_axis))
        if takes_labels:
            return Behaviour(OutputForm(scale, needs_two_rows), label_parameter=takes_labels)
        in_training = scale if scale == "logits" else training_scale(model, sample, task.class_axis)
    if in_training == "logits" or not hooks.loss or takes_logits(hooks.loss, outputs, labels):
        return Behaviour(OutputForm(scale, needs_two_rows), in_training)
    several = by_class(outputs, task.class_axis).shape[1] > 1 and (task.has_classes or task.is_dense)
    if scale == "sigmoid" and several:  # each was trained as a probability, so is only rescaled
        scale = "probabilities"
    return Behaviour(OutputForm(scale, needs_two_rows), raw_loss=True)


def check_rows_alone(forward: Forward, sample: Inputs, outputs: Tensor) -> bool:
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
    rows = (sample[row : row + 1] for row in range(len(sample))[-ROWS_TRIED_ALONE:])
    paired = torch.stack([forward(with_first_again(row))[0].flatten() for row in rows])
    batched, spread = outputs[-len(paired) :], (outputs - outputs.mean(dim=0)).abs().mean()
    if not close(paired, batched) and (paired - batched).abs().mean() > MAX_BATCH_EFFECT * spread:
        raise UnusableModelError(
            "the model's output for a row depends on the other rows in its batch, even in evaluation, so its "
            "predictions would not match its scores. Look for a softmax or mean over dim 0, an RNN or "
            "transformer without batch_first=True, or BatchNorm with track_running_stats=False"
        )
    return True


def _check_padding(model: nn.Module, data: DeviceData, positions: Indices, outputs: Tensor) -> None:
    """Refuse a model whose outputs for a row change when the row is padded, as it was for `outputs`."""

    def alone(position: int) -> Tensor:
        inputs, _ = next(data.train.batches(np.array([position] * 2), 2))
        return main_output(run_model(model, inputs))[0].float()  # type: ignore[no-any-return]

    if not torch.allclose(alone(positions[0]), alone(positions[0]), rtol=1e-3, atol=1e-5):  # it is random
        return
    found = [alone(position) for position in positions[:ROWS_TRIED_ALONE]]
    effects = [
        (each - batched[tuple(map(slice, each.shape))]).abs().mean()
        for each, batched in zip(found, outputs, strict=False)
    ]
    spread = (outputs - outputs.mean(dim=0)).abs().mean()
    if torch.stack(effects).mean() > max(MAX_PADDING_EFFECT * float(spread), 1e-5):
        raise UnusableModelError(
            "the model's output for a row depends on how far the row is padded, so its predictions would not "
            "match its scores. Give forward an attention_mask, and leave out the positions where it is 0"
        )


def _outputs(model: nn.Module, task: Task, labels: Tensor, rows: Inputs) -> Tensor:
    outputs, labels = (
        main_output(run_model(model, rows.clone())),
        labels[:1].expand(len(rows), *labels.shape[1:]),
    )
    if not isinstance(outputs, Tensor) or not task.accepts(tuple(outputs.shape), labels):
        found = (
            f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
        )
        raise UnusableModelError(
            f"the model must return {task.output_kind} of shape {task.output_shape(labels)} here, not {found}"
        )
    return outputs.float()


def _on_any_batch_size(forward: Forward, sample: Inputs) -> Tensor:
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
            "Lightning train it, which needs a training_step in every configuration, no `hooks`, and "
            "`import lightning` beside the builder"
        )
    for step, hook in steps.items():
        logger.warning("%s.%s is not run: hooks.%s takes its place", names[0], step, hook)


def _check_state(model: nn.Module, sample: Inputs) -> None:
    """Check that all of the model's state exists and can be saved."""
    if any(map(is_lazy, model.parameters())):  # a lazy layer may run in training alone
        with torch.no_grad():
            run_model(model, sample.clone())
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
