"""Writes the files of a study's winning model, and checks that they load and predict as it does."""

import json
import logging
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from tithe.data.dataset import DataInfo
from tithe.errors import TitheError
from tithe.hyperparameters import Config, with_defaults
from tithe.models.catalog import settings_of
from tithe.models.exported import data_info, load_pipeline, load_program, uses_program
from tithe.models.outputs import OutputForm
from tithe.models.pipeline import DESCRIPTION, EXTRA_STATE, MODEL_FORMAT, PROGRAM, WEIGHTS, Pipeline
from tithe.tasks.base import Task
from tithe.user_code import explain
from tithe.workers.model_checks import check_rows_alone
from tithe.workers.random_state import seed_globals

logger = logging.getLogger(__name__)

TOLERANCE = 1e-3  # of logits, or of standardised predictions


def write_model(
    folder: Path, model: nn.Module, form: OutputForm, name: str, config: Config, task: Task, raw: Tensor
) -> str | None:
    """Write the model's files into an empty folder. Return what is wrong with them, if anything.

    `raw` is a batch of raw inputs. The model is left on the CPU.
    """
    data = task.info
    pipeline = Pipeline(model.cpu().to(memory_format=torch.contiguous_format), data, form).eval()  # type: ignore[call-overload]
    _write_state(folder, model.state_dict())
    description = {
        "format": MODEL_FORMAT,
        "model": name,
        "config": with_defaults(config, settings_of(name)),
        "data": asdict(data),
        "raw_shape": raw.shape[1:],
        "outputs": asdict(form),
        "threshold": task.threshold,
    }
    try:
        _write_program(folder, pipeline, raw)
        _compare(load_program(folder), pipeline, raw, data)
    except Exception as error:  # the model can still be built again from its code
        (folder / PROGRAM).unlink(missing_ok=True)
        description["no_program"] = explain(error).partition("\n")[0]
        logger.warning("the model is kept without %s: %s", PROGRAM, explain(error))
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=2))
    try:
        kept = json.loads((folder / DESCRIPTION).read_text())
        if not uses_program(folder, kept):
            loaded = load_pipeline(folder, kept, data_info(kept), safetensors.torch.load_file)
            _compare(loaded, pipeline, raw, data)
        with torch.no_grad():  # a model that starts from zero weights shows only now that it mixes rows
            check_rows_alone(lambda rows: _standardised(pipeline(rows), data), raw, _run(pipeline, raw, data))
    except Exception as error:
        return explain(error)
    return None


def _write_state(folder: Path, state: dict[str, Any]) -> None:
    # Copies, because safetensors refuses tied weights.
    weights = {
        key: each.clone(memory_format=torch.contiguous_format)
        for key, each in state.items()
        if isinstance(each, Tensor) and each.layout == torch.strided and not each.is_complex()
    }
    safetensors.torch.save_file(weights, folder / WEIGHTS)
    if extra := {key: each for key, each in state.items() if key not in weights}:
        torch.save(extra, folder / EXTRA_STATE)


def _write_program(folder: Path, pipeline: Pipeline, raw: Tensor) -> None:
    """Trace on blank inputs, because the file holds its example."""
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        blank = torch.zeros((2, *raw.shape[1:]), dtype=raw.dtype)
        program = torch.export.export(pipeline, (blank,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
        torch.export.save(program, folder / PROGRAM)


def _compare(loaded: nn.Module, trained: nn.Module, raw: Tensor, data: DataInfo) -> None:
    for rows in (raw, raw[:1]):
        found, expected = _run(loaded, rows, data), _run(trained, rows, data)
        same_shape = found.shape == expected.shape and len(found) == len(rows)
        if not (same_shape and torch.allclose(found, expected, rtol=TOLERANCE, atol=TOLERANCE)):
            raise TitheError(
                f"loaded from its files, the model gives other outputs for a batch of {len(rows)}. Keep all "
                "that forward uses in parameters, in buffers (register_buffer) or in get_extra_state"
            )


def _run(pipeline: nn.Module, rows: Tensor, data: DataInfo) -> Tensor:
    seed_globals(0)  # a model may be random even in evaluation
    with torch.no_grad():
        return _standardised(pipeline(rows), data)


def _standardised(outputs: Tensor, data: DataInfo) -> Tensor:
    return (outputs - data.target_mean) / data.target_std
