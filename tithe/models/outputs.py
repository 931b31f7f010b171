"""Whatever a model returns, as one row of outputs for each input."""

from typing import Any

import torch
from torch import Tensor

from tithe.data.dataset import DataInfo
from tithe.errors import TitheError


def main_output(returned: Any) -> Any:
    """Hugging Face models, among others, wrap their logits."""
    if isinstance(returned, dict):
        return returned.get("logits", returned)
    return returned[0] if type(returned) in (tuple, list) else getattr(returned, "logits", returned)


def as_rows(returned: Any, classes: int) -> Tensor:
    """A lone logit z for two classes becomes (0, z), whose cross-entropy is z's binary one."""
    outputs: Tensor = main_output(returned)
    outputs = outputs[:, None] if outputs.ndim == 1 else outputs
    if classes == 2 and outputs.shape[1] == 1:
        return torch.cat([torch.zeros_like(outputs), outputs], dim=1)
    return outputs


def check_outputs(returned: Any, rows: int, info: DataInfo) -> None:
    outputs = main_output(returned)
    shapes = [(rows, info.outputs), *([(rows,), (rows, 1)] if info.outputs <= 2 else [])]
    if not isinstance(outputs, Tensor) or outputs.shape not in shapes:
        found = (
            f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
        )
        wanted = "logits" if info.task == "classification" else "predictions"
        raise TitheError(f"the model must return {wanted} of shape {shapes[0]} here, not {found}")
