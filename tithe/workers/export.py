"""Writes the files of a study's winning model, and checks that they load and predict as it does."""

import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import safetensors.torch
import torch
from torch import Tensor, nn

from tithe import shipped
from tithe.data.dataset import DataInfo
from tithe.data.items import Batch, Inputs, leaves
from tithe.data.text import Tokenizer
from tithe.errors import TitheError
from tithe.hyperparameters import Config, with_defaults
from tithe.models.build import build_from
from tithe.models.catalog import settings_of
from tithe.models.exported import data_info, load_pipeline, load_program, uses_program
from tithe.models.outputs import OutputForm
from tithe.models.pipeline import (
    BUILDER,
    DESCRIPTION,
    EXTRA_STATE,
    MODEL_FORMAT,
    PROGRAM,
    TOKENIZER,
    WEIGHTS,
    Pipeline,
)
from tithe.tasks.base import Task
from tithe.user_code import explain, find_function
from tithe.workers.model_checks import check_rows_alone
from tithe.workers.random_state import seed_globals

logger = logging.getLogger(__name__)

TOLERANCE = 1e-3  # of logits, or of standardised predictions


def write_model(
    folder: Path,
    model: nn.Module,
    form: OutputForm,
    name: str,
    config: Config,
    task: Task,
    samples: Sequence[Inputs],
) -> str | None:
    """Write the model's files into an empty folder. Return what is wrong with them, if anything.

    `samples` are a batch of raw inputs, and then some single rows. The model is left on the CPU.
    """
    data, raw = task.info, samples[0]
    pipeline = Pipeline(model.cpu().to(memory_format=torch.contiguous_format), data, form).eval()  # type: ignore[call-overload]
    _write_state(folder, model.state_dict())
    if data.tokenizer:
        (folder / TOKENIZER).write_text(Tokenizer.named(data.tokenizer).to_json(), "utf-8")
    description = {
        "format": MODEL_FORMAT,
        "model": name,
        "config": with_defaults(config, settings_of(name)),
        "data": asdict(data),
        "raw_shape": raw.shape[1:] if isinstance(raw, Tensor) else (),
        "outputs": asdict(form),
        "threshold": task.threshold,
    }
    try:
        _write_program(folder, pipeline, raw, data)
        _compare(load_program(folder), pipeline, samples, data)
    except Exception as error:  # the model can still be built again from its code
        (folder / PROGRAM).unlink(missing_ok=True)
        if name.startswith(f"{shipped.__name__}:"):  # no module has its code
            (folder / BUILDER).write_bytes(cloudpickle.dumps(partial(build_from, find_function(name))))
        description["no_program"] = explain(error).partition("\n")[0]
        logger.warning("the model is kept without %s: %s", PROGRAM, explain(error))
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=2))
    try:
        kept = json.loads((folder / DESCRIPTION).read_text())
        if not uses_program(folder, kept):
            loaded = load_pipeline(folder, kept, data_info(kept), safetensors.torch.load_file)
            _compare(loaded, pipeline, samples, data)
        with torch.no_grad():  # a model that starts from zero weights shows only now that it mixes rows
            check_rows_alone(lambda rows: _outputs(pipeline, rows, data), raw, _run(pipeline, raw, data))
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


def _write_program(folder: Path, pipeline: Pipeline, raw: Inputs, data: DataInfo) -> None:
    """Trace on blank inputs, because the file holds its example. Padded inputs may have any length."""
    batch = raw if isinstance(raw, Batch) else Batch(raw)
    if not all(isinstance(each, Tensor) for each in leaves(batch.values)):
        raise TitheError("some of its inputs are not tensors")
    blank, sizes = batch.map(lambda each: each.new_zeros((2, *each.shape[1:]))), torch.export.Dim
    free = blank.map(
        lambda each: dict.fromkeys(range(each.ndim if data.is_padded else 0), sizes.AUTO) | {0: sizes.DYNAMIC}
    )
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        program = torch.export.export(pipeline, (blank.values,), dynamic_shapes=(free.values,))
        torch.export.save(program, folder / PROGRAM)


def _compare(loaded: nn.Module, trained: nn.Module, samples: Sequence[Inputs], data: DataInfo) -> None:
    for rows in samples:
        found, expected = _run(loaded, rows, data), _run(trained, rows, data)
        same_shape = found.shape == expected.shape and len(found) == len(rows)
        if not (same_shape and torch.allclose(found, expected, rtol=TOLERANCE, atol=TOLERANCE)):
            raise TitheError(
                f"loaded from its files, the model gives other outputs for a batch of {len(rows)}. Keep all "
                "that forward uses in parameters, in buffers (register_buffer) or in get_extra_state"
            )


def _run(pipeline: nn.Module, rows: Inputs, data: DataInfo) -> Tensor:
    seed_globals(0)  # a model may be random even in evaluation
    with torch.no_grad():
        return _outputs(pipeline, rows, data)


def _outputs(pipeline: nn.Module, rows: Inputs, data: DataInfo) -> Tensor:
    """Logits, or standardised predictions."""
    outputs: Tensor = pipeline(rows.values if isinstance(rows, Batch) else rows)
    return (outputs - outputs.new_tensor(data.target_mean)) / outputs.new_tensor(data.target_std)
