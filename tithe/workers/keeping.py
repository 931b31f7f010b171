"""The files in which a study's winning model is kept."""

import json
from dataclasses import asdict
from pathlib import Path

import safetensors.torch
import torch

from tithe.data.dataset import DataInfo
from tithe.files import replacing
from tithe.hyperparameters import Config, with_defaults
from tithe.models.catalog import settings_of

MODEL_FORMAT = 1


def keep_model(model: torch.nn.Module, name: str, config: Config, data: DataInfo, folder: Path) -> None:
    description = {
        "format": MODEL_FORMAT,
        "model": name,
        "config": with_defaults(config, settings_of(name)),
        "data": asdict(data),
    }
    # Copies, because safetensors refuses tied weights and channels-last layout.
    weights = {
        key: tensor.cpu().clone(memory_format=torch.contiguous_format)
        for key, tensor in model.state_dict().items()
    }
    folder.mkdir(exist_ok=True)
    with replacing(folder / "weights.safetensors") as scratch:
        safetensors.torch.save_file(weights, scratch)
    with replacing(folder / "model.json") as scratch:
        scratch.write_text(json.dumps(description, indent=2))
