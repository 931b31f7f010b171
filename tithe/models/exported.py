"""Loading a model from the files of an export."""

import pickle
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tithe.data.dataset import DataInfo
from tithe.models.build import build_model
from tithe.models.catalog import BUILTIN_MODELS
from tithe.models.outputs import OutputForm
from tithe.models.pipeline import BUILDER, EXTRA_STATE, PROGRAM, WEIGHTS, Pipeline


def data_info(kept: dict[str, Any]) -> DataInfo:
    """Read the data's description from an export's model.json."""
    fields: dict[str, Any] = {
        key: tuple(each) if isinstance(each, list) else each for key, each in kept["data"].items()
    }
    fields.setdefault("bits", 8 if fields.get("dtype", "uint8") == "uint8" else 32)  # before format 3
    return DataInfo(**fields)


def uses_program(folder: Path, kept: dict[str, Any]) -> bool:
    """Return whether to load the model's program, as a user's is, so that it needs none of their code."""
    return kept["model"] not in BUILTIN_MODELS and (folder / PROGRAM).exists()


def load_program(folder: Path) -> nn.Module:
    """Load the export's traced program."""
    with warnings.catch_warnings(action="ignore"):
        program: nn.Module = torch.export.load(folder / PROGRAM).module()
    return program


def load_pipeline(
    folder: Path, kept: dict[str, Any], info: DataInfo, read_weights: Callable[[Path], dict[str, Tensor]]
) -> nn.Module:
    """Load the module that predicts from raw rows.

    `kept` is the export's model.json. `read_weights` is safetensors' `load_file`, which this package must do
    without.
    """
    if uses_program(folder, kept):
        return load_program(folder)
    if (folder / BUILDER).exists():
        model = pickle.loads((folder / BUILDER).read_bytes())(kept["config"], info)
    else:
        model = build_model(kept["model"], kept["config"], info)
    pipeline = Pipeline(model, info, OutputForm(**kept.get("outputs", {}))).eval()
    state: dict[str, Any] = read_weights(folder / WEIGHTS)
    if kept["model"] not in BUILTIN_MODELS and (folder / EXTRA_STATE).exists():  # their code runs anyway
        state |= torch.load(folder / EXTRA_STATE, map_location="cpu", weights_only=False)
    if (
        state.keys() - model.state_dict().keys() and info.kind != "structured"
    ):  # it makes some layers in its first forward
        with torch.no_grad():
            pipeline(torch.zeros((2, *kept["raw_shape"]), dtype=getattr(torch, info.dtype)))
    model.load_state_dict(state)
    return pipeline.eval()
