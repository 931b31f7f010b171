"""Finds whether a model computes its own loss when it is given the labels, as Hugging Face's do."""

from torch import Tensor, nn

from tithe.data.items import TARGET_KEYS, Inputs
from tithe.models.calling import is_required, parameters_of, run_model
from tithe.models.outputs import carried_loss
from tithe.selectors.probe import inference
from tithe.tasks.base import Task
from tithe.workers.errors import UnusableModelError


def label_parameter(model: nn.Module, task: Task) -> str | None:
    """Return the parameter of `forward` that takes the labels, if it has one. The first is for the inputs."""
    parameters, info = parameters_of(model), task.info
    # Among a tuple's parts, y may well be a second input.
    usual = TARGET_KEYS[:-1] if info.kind == "structured" else TARGET_KEYS
    name = next((each for each in (info.target_key, *usual) if each in list(parameters)[1:]), None)
    if not name or name in info.keys:
        return None
    if is_required(parameters[name]):
        raise UnusableModelError(
            f"the model must also run without labels, to predict: give `{name}` the default None"
        )
    return name


def has_own_loss(model: nn.Module, task: Task, name: str, sample: Inputs, labels: Tensor) -> bool:
    """Return whether the model's outputs carry a loss that should take the place of the task's."""
    if not task.is_dense and getattr(getattr(model, "config", None), "problem_type", "") is None:
        return False  # transformers would guess the task from the labels, and takes floats for multi-label
    with inference(model):
        return carried_loss(run_model(model, sample.clone(), **{name: labels})) is not None
