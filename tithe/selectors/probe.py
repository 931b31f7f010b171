"""Running a model without disturbing it, and reading its last linear layer through a hook."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from tithe.data.dataset import Indices
from tithe.errors import TitheError
from tithe.models.outputs import as_rows, main_output
from tithe.selectors.base import LastLayer


class UnreadableError(TitheError):
    """The selector cannot work with this model or these labels, though random subsets can."""


@contextmanager
def inference(model: nn.Module) -> Iterator[None]:
    """Turn off dropout, gradients and statistics updates. Each module then gets its own mode back."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(modes[0][1])  # a layer may do more than set its flag, as LoRA's unmerge their weights
        for module, training in modes:
            module.training = training


def read_last_layer(
    model: nn.Module, batches: Iterable[tuple[Tensor, Tensor]], order: Indices, name: str | None = None
) -> LastLayer:
    """Run the batches, and return the last layer's inputs and outputs.

    The batches' nth row becomes row `order[n]` of the result. Rows past the end of `order` are padding.

    Unless it is named, the last layer is the last `nn.Linear` to run that has the model's outputs.
    """
    seen: list[Tensor] = []

    def record(_layer: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Any], output: Tensor) -> None:
        if output.numel() == rows * width or (name and output.shape[:2] == (rows, width)):
            output = output.mean((2, 3)) if output.ndim == 4 else output
            layer_input = args[0] if args else next(iter(kwargs.values()))
            if layer_input.ndim == 4:  # a 1x1 convolution in the role of a linear layer
                layer_input = layer_input.mean((2, 3))
            # Copies, because the model may go on to change either in place.
            seen[:] = [
                value.reshape(rows, -1).to(torch.float32, copy=True) for value in (layer_input, output)
            ]

    columns: list[Tensor] = []
    width = 0
    with inference(model), ExitStack() as hooks:
        for inputs, labels in batches:
            rows = len(labels)
            if not width:
                width = main_output(model(inputs[:2])).numel() // len(inputs[:2])
                for layer in _candidates(model, name, width):
                    hooks.enter_context(layer.register_forward_hook(record, with_kwargs=True))
            seen.clear()
            model(inputs)
            if name and not seen:
                raise TitheError(f"last_layer: {name} did not run, or gave no {width} outputs for each row")
            if not seen:
                raise UnreadableError(
                    f"the selector reads the model's last layer, and no torch.nn.Linear with {width} outputs "
                    "ran. Name that layer in the spec's last_layer, or set subset.selector to random"
                )
            features, logits = seen
            batch = (features, logits if labels.is_floating_point() else as_rows(logits, 2), labels)
            if not columns:  # filled in place, since a large pool's features should exist only once
                columns = [
                    each.new_empty((len(order), *each.shape[1:]), device=features.device) for each in batch
                ]
                pending = torch.from_numpy(order).to(features.device)
            places, pending = pending[:rows], pending[rows:]
            for column, values in zip(columns, batch, strict=True):
                column[places] = values[: len(places)].to(column.device)
    return LastLayer(*(column.cpu().numpy() for column in columns))


def _candidates(model: nn.Module, name: str | None, width: int) -> list[nn.Module]:
    layers = dict(model.named_modules())
    if name is None:
        return [
            each for each in layers.values() if isinstance(each, nn.Linear) and each.out_features == width
        ]
    if name not in layers:
        weighted = [key for key, layer in layers.items() if list(layer.parameters(recurse=False))]
        raise TitheError(
            f"last_layer: the model has no {name}; its last layers are {', '.join(weighted[-5:])}"
        )
    return [layers[name]]
