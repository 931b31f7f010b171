"""The files in which a study's winning model is kept."""

import io
import json
import logging
import warnings
from dataclasses import asdict

import safetensors.torch
import torch
from torch import Tensor, nn

from tithe.data.dataset import DataInfo
from tithe.hyperparameters import Config, with_defaults
from tithe.models.catalog import settings_of
from tithe.models.pipeline import DESCRIPTION, MODEL_FORMAT, PROGRAM, WEIGHTS, Pipeline
from tithe.user_code import explain

logger = logging.getLogger(__name__)


def model_files(model: nn.Module, name: str, config: Config, data: DataInfo, raw: Tensor) -> dict[str, bytes]:
    """`raw` is a few raw inputs. The model is left on the CPU."""
    pipeline = Pipeline(model.cpu().to(memory_format=torch.contiguous_format), data).eval()  # type: ignore[call-overload]
    # Copies, because safetensors refuses tied weights.
    weights = {
        key: each.clone(memory_format=torch.contiguous_format) for key, each in model.state_dict().items()
    }
    files = {WEIGHTS: safetensors.torch.save(weights)}
    description = {
        "format": MODEL_FORMAT,
        "model": name,
        "config": with_defaults(config, settings_of(name)),
        "data": asdict(data),
        "raw_shape": raw.shape[1:],
    }
    try:
        files[PROGRAM] = _program(pipeline, raw.cpu())
    except Exception as error:  # the weights must not be lost because a model cannot be traced
        description["no_program"] = explain(error).partition("\n")[0]
        logger.warning("the model is kept without %s: %s", PROGRAM, explain(error))
    return files | {DESCRIPTION: json.dumps(description, indent=2).encode()}


def _program(pipeline: Pipeline, raw: Tensor) -> bytes:
    """Traced on blank inputs, because the file holds its example, and then checked on the real ones."""
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        blank = torch.zeros((2, *raw.shape[1:]), dtype=raw.dtype)
        program = torch.export.export(pipeline, (blank,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
        exported = program.module()
        for rows in (raw, raw[:1]):
            traced, original = (_seeded(model, rows) for model in (exported, pipeline))
            torch.testing.assert_close(traced, original, rtol=1e-3, atol=1e-3)
        file = io.BytesIO()
        torch.export.save(program, file)
    return file.getvalue()


def _seeded(model: nn.Module, rows: Tensor) -> Tensor:
    """A model may be random even in evaluation."""
    torch.manual_seed(0)
    outputs: Tensor = model(rows)
    return outputs
