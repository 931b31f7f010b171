"""Calling a model with a batch of any form."""

import inspect
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from tithe.data.items import Batch, Inputs, leaves

Parameter = inspect.Parameter


def run_model(model: nn.Module, inputs: Inputs, **more: Tensor) -> Any:
    """Call the model with a tensor, with a tuple's parts in order, or with the keys of a dict that it takes.

    A `forward` of one other parameter is given the whole tuple or dict, or else the dict's only tensor.
    """
    if not isinstance(inputs, Batch):
        return model(inputs, **more)
    values, parameters = inputs.values, parameters_of(model)
    kinds = {each.kind for each in parameters.values()}
    required = [name for name, each in parameters.items() if is_required(each)]
    if not isinstance(values, Mapping):
        whole = len(parameters.keys() - more.keys()) == 1 and Parameter.VAR_POSITIONAL not in kinds
        return model(values, **more) if whole else model(*values, **more)
    if len(required) == 1 and required[0] not in values:
        tensors = [each for each in leaves(values) if isinstance(each, Tensor)]
        return model(tensors[0] if len(tensors) == 1 and required != ["batch"] else values, **more)
    taken = {key: each for key, each in values.items() if key in parameters or Parameter.VAR_KEYWORD in kinds}
    return model(**taken, **more)


def parameters_of(model: nn.Module) -> Mapping[str, Parameter]:
    """Return the parameters of the model's `forward`."""
    module: Any = getattr(model, "_orig_mod", model)  # torch.compile wraps it
    try:
        return inspect.signature(module.forward).parameters
    except ValueError:  # TorchScript's has no signature
        return inspect.signature(lambda *args, **kwargs: None).parameters


def is_required(parameter: Parameter) -> bool:
    """Return whether a call must give this parameter."""
    optional = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return parameter.default is Parameter.empty and parameter.kind not in optional
