"""Running a model without disturbing it, and reading its last linear layer through a hook."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from tithe.errors import TitheError
from tithe.selectors.base import LastLayer


@contextmanager
def inference(model: nn.Module) -> Iterator[None]:
    """No dropout, gradients or statistics updates. Each module gets its own mode back, frozen ones too."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training


def read_last_layer(model: nn.Module, batches: Iterable[tuple[Tensor, Tensor]], classes: int) -> LastLayer:
    """The last layer is the last `nn.Linear` to run that gives one score per class and row."""
    latest: list[Tensor] = []

    def record(_layer: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Any], output: Tensor) -> None:
        if output.numel() == len(output) * classes:
            layer_input = args[0] if args else kwargs["input"]
            # Copies, because the model may go on to change either in place.
            latest[:] = [value.flatten(1).to(torch.float32, copy=True) for value in (layer_input, output)]

    parts = []
    with inference(model), ExitStack() as hooks:
        for module in model.modules():
            if isinstance(module, nn.Linear) and module.out_features == classes:
                hooks.enter_context(module.register_forward_hook(record, with_kwargs=True))
        for inputs, labels in batches:
            latest.clear()
            model(inputs)
            if not latest or len(latest[0]) != len(labels):
                raise TitheError(
                    f"the selector needs a model that ends in a torch.nn.Linear with {classes} outputs, "
                    "and none ran. Add one, or set subset.selector to random"
                )
            parts.append((*latest, labels))
    return LastLayer(*(torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True)))
