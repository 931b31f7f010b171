"""Running a model without disturbing it, and reading its last linear layer through a hook."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from tithe.data.dataset import Indices
from tithe.data.items import Inputs
from tithe.errors import TitheError
from tithe.models.calling import run_model
from tithe.models.outputs import as_rows, main_output
from tithe.selectors.base import LastLayer
from tithe.selectors.positions import CONVOLUTIONS, Scored, position_scores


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
    model: nn.Module, batches: Iterable[tuple[Inputs, Tensor]], order: Indices, name: str | None = None
) -> LastLayer:
    """Run the batches, and return the last layer's inputs and outputs.

    The batches' nth row becomes row `order[n]` of the result. Rows past the end of `order` are padding.

    Unless it is named, the last layer is the last `nn.Linear` to run that has the model's outputs. For
    tokens and pixels it may be a convolution.
    """
    columns: list[Tensor] = []
    batches = iter(batches)
    inputs, labels = first = next(batches)
    batches = chain([first], batches)
    with inference(model):
        few = inputs[:2] if isinstance(inputs, Tensor) else inputs  # a user's batch may not slice by rows
        outputs, rows = (
            main_output(run_model(model, few)),
            min(2, len(labels)) if few is not inputs else len(labels),
        )
        if not isinstance(outputs, Tensor) or not outputs.ndim:
            raise UnreadableError("the selector reads the model's logits, and it returned none")
        width = outputs.numel() // rows
        if labels.ndim == 1 or outputs.shape[1:] == labels.shape[1:] == (width,):
            scored = _row_scores(model, batches, _candidates(model, name, width), width, bool(name))
        else:
            scored = position_scores(model, batches, _candidates(model, name), outputs.shape)
        with closing(scored):
            for batch in scored:
                if batch is None:
                    raise _not_found(name, width)
                device = batch[0].device
                if not columns:  # filled in place, since a large pool's features should exist only once
                    columns = [each.new_empty((len(order), *each.shape[1:]), device=device) for each in batch]
                    pending = torch.from_numpy(order).to(device)
                places, pending = pending[: len(batch[0])], pending[len(batch[0]) :]
                for column, values in zip(columns, batch, strict=True):
                    column[places] = values[: len(places)].to(device)
    return LastLayer(*(column.cpu().numpy() for column in columns))


def _row_scores(
    model: nn.Module,
    batches: Iterable[tuple[Inputs, Tensor]],
    layers: list[nn.Module],
    width: int,
    named: bool,
) -> Generator[Scored | None, None, None]:
    seen: list[Tensor] = []

    def record(_layer: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Any], output: Tensor) -> None:
        if output.numel() == rows * width or (named and output.shape[:2] == (rows, width)):
            output = output.mean((2, 3)) if output.ndim == 4 else output
            layer_input = args[0] if args else next(iter(kwargs.values()))
            if layer_input.ndim == 4:  # a 1x1 convolution in the role of a linear layer
                layer_input = layer_input.mean((2, 3))
            # Copies, because the model may go on to change either in place.
            seen[:] = [
                value.reshape(rows, -1).to(torch.float32, copy=True) for value in (layer_input, output)
            ]

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record, with_kwargs=True))
        for inputs, labels in batches:
            rows, has_classes = len(labels), labels.ndim == 1 and not labels.is_floating_point()
            seen.clear()
            run_model(model, inputs)
            yield (seen[0], as_rows(seen[1], 2) if has_classes else seen[1], labels) if seen else None


def _not_found(name: str | None, width: int) -> TitheError:
    if name:
        return TitheError(f"last_layer: {name} did not run, or gave no {width} outputs for each row")
    return UnreadableError(
        f"the selector reads the model's last layer, and no torch.nn.Linear with {width} outputs "
        "ran. Name that layer in last_layer, or use the random selector"
    )


def _candidates(model: nn.Module, name: str | None, width: int | None = None) -> list[nn.Module]:
    """The layers that may be the last: the named one, the linear ones of a width, or all that are linear."""
    layers = dict(model.named_modules())
    if name is None and width is None:
        return [each for each in layers.values() if isinstance(each, nn.Linear | CONVOLUTIONS)]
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
