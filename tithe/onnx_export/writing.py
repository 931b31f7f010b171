"""Converts a model to ONNX, and keeps the file only if onnxruntime predicts from it as torch does."""

import io
import json
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass
from onnxscript import opset20
from torch import Tensor, nn
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from tithe.errors import TitheError
from tithe.onnx_export.names import name_classes, take_columns
from tithe.onnx_export.samples import as_inputs, raw_rows
from tithe.seeding import stream
from tithe.tasks.base import Task

TRACED, *CHECKED = (2, 8), (1, 3), (32, 12)  # a batch's rows and, for texts, its tokens
VALUE_TOLERANCE = 1e-3  # in the target's deviations
PROBABILITY_TOLERANCE, NEGLIGIBLE = 1e-2, 1e-6  # as a share of it; and absolute
TIED_SHARE = 0.05  # of classes may differ, where rounding breaks a near tie
STRUCTURED = "its inputs are dicts or tuples, and an export does not record which values they may hold"


class _Answering(nn.Module):
    """Gives what `predict` does, with classes by their numbers, and then any probabilities."""

    def __init__(self, pipeline: nn.Module, task: Task) -> None:
        super().__init__()
        self.pipeline, self._task = pipeline, task
        self.training = False  # a loaded program refuses eval()

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        predictions, task = self.pipeline(inputs), self._task
        if task.output_kind != "logits":
            return (task.decisions(predictions),)
        return task.decisions(predictions), task.probabilities(predictions)


def write_onnx(path: Path, pipeline: nn.Module, task: Task, raw_shape: tuple[int, ...]) -> None:
    """Write a model that takes batches of any size. A large one's weights go beside it, in a .data file."""
    data, model, rng = task.info, _Answering(pipeline, task), stream("onnx")

    def batch(rows: int, tokens: int) -> NDArray[Any]:
        return raw_rows(data, (rows, tokens) if data.kind == "text" else (rows, *raw_shape), rng)

    try:
        if data.kind == "structured":
            raise TitheError(STRUCTURED)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tithe-") as scratch, _quietly():
            _converted(model, task, batch(*TRACED)).save(file := Path(scratch, path.name))
            session = onnxruntime.InferenceSession(file, _quiet_options(), ["CPUExecutionProvider"])
            for size in CHECKED:
                _compare(session, model, task, batch(*size))
            for written in Path(scratch).iterdir():
                written.replace(path.with_name(written.name))
    except OSError as error:
        raise TitheError(f"cannot write {path}: {error.strerror or error}") from None
    except Exception as error:  # neither torch's errors nor onnxruntime's have a common base
        raise TitheError(f"the model cannot be exported to ONNX: {_first_cause(error)}") from error


def _converted(model: nn.Module, task: Task, rows: NDArray[Any]) -> torch.onnx.ONNXProgram:
    data = task.info
    program = torch.onnx.export(
        model,
        (torch.from_numpy(rows),),
        input_names=["inputs"],
        output_names=["prediction", "probabilities"][: 1 + (task.output_kind == "logits")],
        dynamic_shapes=({0: "rows", 1: "tokens"} if data.kind == "text" else {0: "rows"},),
        opset_version=opset20.version,  # the first with regular expressions
        custom_translation_table={torch.ops.prims.signbit.default: _is_negative},
        verbose=False,
    )
    assert program
    if data.kind == "table":
        take_columns(program.model.graph, data)
    if task.has_classes:
        name_classes(program.model.graph, task.classes)
        program.model.metadata_props["classes"] = json.dumps(task.classes)
    NameFixPass()(program.model)
    ClearMetadataAndDocStringPass()(program.model)  # tracebacks, with this machine's paths
    return program


def _is_negative(values: Any) -> Any:
    """The exporter lacks `signbit`, which a table's preparation comes to."""
    return opset20.Less(values, opset20.CastLike(0.0, values))


def _compare(session: Any, model: nn.Module, task: Task, rows: NDArray[Any]) -> None:
    data, names = task.info, [each.name for each in session.get_inputs()]
    found = session.run(None, dict(zip(names, as_inputs(data, rows), strict=True)))
    expected = [each.numpy() for each in model(torch.from_numpy(rows))]
    if not np.isfinite(expected[-1]).all():
        raise TitheError("it cannot be checked, since its outputs for random rows are not finite")
    if [each.shape for each in found] != [each.shape for each in expected]:
        same = False
    elif task.output_kind == "logits":
        classes = np.array(task.classes)[expected[0]] if task.has_classes else expected[0]
        same = np.allclose(found[1], expected[1], rtol=PROBABILITY_TOLERANCE, atol=NEGLIGIBLE)
        same = same and np.mean(found[0] != classes) <= TIED_SHARE
    else:
        converted, original = ((each[0] - data.target_mean) / data.target_std for each in (found, expected))
        same = np.allclose(converted, original, rtol=VALUE_TOLERANCE, atol=VALUE_TOLERANCE)
    if not same:
        raise TitheError(f"for a batch of {len(rows)}, onnxruntime gives other outputs than torch")


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, GuardOnDataDependentSymNode):
        return "its forward branches on the values of tensors, which a graph can do only through torch.cond"
    return str(error).strip().partition("\n")[0][:500] or type(error).__name__


def _quiet_options() -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised too
    return options


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of packages that the model does not use, and prints whole graphs when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
