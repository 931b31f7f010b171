"""The last layer of a model that predicts for each token or pixel, read at a sample of each row's."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tithe.data.dataset import IGNORED
from tithe.data.items import Inputs
from tithe.models.calling import run_model
from tithe.models.outputs import as_rows, main_output

CONVOLUTIONS = nn.Conv1d | nn.Conv2d | nn.Conv3d
POSITIONS = 16  # of each row, whose mean gradient stands for the row's
ROW_LOGITS = 4096  # a large vocabulary gets fewer positions

Scored = tuple[Tensor, Tensor, Tensor]  # features, logits and labels


def position_scores(
    model: nn.Module, batches: Iterable[tuple[Inputs, Tensor]], layers: Sequence[nn.Module], shape: torch.Size
) -> Generator[Scored | None, None, None]:
    """Yield each batch's scores, as (rows, positions, ...), or None if no layer gave the outputs.

    `shape` is that of the first batch's outputs. The layer is the last of `layers` to run that has their
    classes. A convolution counts as a linear layer on the features at its centre.
    """
    seen: list[Any] = []

    def record(layer: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Any], output: Tensor) -> None:
        features = args[0] if args else next(iter(kwargs.values()))
        if not isinstance(layer, nn.Linear) and output.ndim > 2:
            features, output = features.movedim(1, -1), output.movedim(1, -1)
        if (
            output.shape[-1] in (shape[1:2].numel(), shape[-1], 1)
            and features.shape[:-1] == output.shape[:-1]
        ):
            seen[:] = features, output.clone()  # the model may go on to change it in place

    generator = torch.Generator().manual_seed(0)
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record, with_kwargs=True))
        for inputs, labels in batches:
            seen.clear()
            outputs = main_output(run_model(model, inputs))
            yield _sampled(seen[0], seen[1], outputs, labels, generator) if seen else None


def _sampled(
    features: Tensor, logits: Tensor, outputs: Tensor, labels: Tensor, generator: torch.Generator
) -> Scored | None:
    rows, width, labels = len(labels), logits.shape[-1], labels.to(logits.device)
    values = outputs.numel() == labels.numel() and (width > 1 or labels.is_floating_point())
    if values and logits.numel() == labels.numel():
        labels = labels if labels.shape == logits.shape or width == 1 else labels.movedim(1, -1)
        labels = labels.reshape(rows, -1, width)
        labels, counted = (
            labels if labels.is_floating_point() else labels.bool(),
            torch.ones(labels.shape[:2]),
        )
    elif not values and outputs.numel() == labels.numel() * width:
        if logits.numel() != outputs.numel():  # they are scaled up after the layer
            if logits.ndim < 4 or logits.ndim != outputs.ndim:
                return None
            labels = labels.reshape(rows, 1, *outputs.shape[2:]).float()
            labels = functional.interpolate(labels, logits.shape[1:-1], mode="nearest-exact")
        labels = labels.reshape(rows, -1).long()
        counted = (labels != IGNORED).float().cpu()
    else:
        return None
    count = min(max(ROW_LOGITS // width, 1), POSITIONS)
    chances = counted + (counted.sum(dim=1, keepdim=True) == 0)
    places = torch.multinomial(chances, count, True, generator=generator).to(logits.device)
    at = torch.arange(rows, device=logits.device)[:, None], places
    features, logits = (each.reshape(rows, -1, each.shape[-1])[at].float() for each in (features, logits))
    return features, logits if values else as_rows(logits, 2, axis=-1), labels[at]
