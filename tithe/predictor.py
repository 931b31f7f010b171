"""An exported model, loaded to predict from raw inputs."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import nn

from tithe.data.dataset import DataInfo
from tithe.data.items import as_tensor, collate, has_parts, leaves
from tithe.data.pictures import decode
from tithe.data.readers.functions import as_row
from tithe.data.readers.header import Wanted
from tithe.data.readers.memory import as_block
from tithe.data.readers.table_files import open_tables
from tithe.data.sources import Layout
from tithe.data.tables import Encoder, Table
from tithe.data.text import Tokenizer, as_block_of_ids
from tithe.errors import TitheError
from tithe.extras import require_extra
from tithe.models.exported import data_info, load_pipeline
from tithe.models.pipeline import DESCRIPTION, MODEL_FORMAT, ONNX, TOKENIZER
from tithe.tasks.registry import task_of

BATCH_ROWS = 64


def load(folder: str | Path) -> "Predictor":
    """Load the model that was exported to a folder.

    Load only what you trust: a model's description names code to run.
    """
    folder = Path(folder)
    try:
        kept = json.loads((folder / DESCRIPTION).read_text())
    except (OSError, ValueError) as error:
        if (folder / "metrics.json").exists():
            raise TitheError(
                f"{folder} is from a loop of your own: load its files or checkpoint.pt yourself"
            ) from None
        raise TitheError(f"{folder} holds no model that Tithe exported: {error}") from None
    if kept["format"] > MODEL_FORMAT:
        raise TitheError(f"{folder} was exported by a later release of Tithe")
    info = data_info(kept)
    pipeline = load_pipeline(folder, kept, info, safetensors.torch.load_file)
    raw_shape = kept["raw_shape"] if "raw_shape" in kept else (*info.shape[1:], info.shape[0])  # format 1
    tokenizer = (
        Tokenizer.from_json((folder / TOKENIZER).read_text("utf-8"), info.padding) if info.text else None
    )
    return Predictor(pipeline, info, kept["config"], tuple(raw_shape), kept.get("threshold"), tokenizer)


def add_onnx(folder: Path) -> None:
    """Save an export's model as model.onnx, beside its other files."""
    try:
        load(folder).to_onnx(folder / ONNX)
    except Exception as error:  # loading may run the user's code
        raise TitheError(f"{error}. The rest of the export is in {folder}") from error


class Predictor:
    """An exported model, which takes inputs as its source had them.

    Attributes:
        classes: Their names, in the order of the columns of `probabilities`.
        positive, threshold: Of two classes, `predict` gives `positive` where its probability is above
            `threshold`. Without a threshold, it gives the likeliest class.
    """

    def __init__(
        self,
        pipeline: nn.Module,
        data: DataInfo,
        config: dict[str, Any],
        raw_shape: tuple[int, ...],
        threshold: float | None = None,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        self.pipeline = pipeline
        self.data = data
        self.config = config
        self._tokenizer = tokenizer
        self._task = task_of(data, threshold=threshold)
        self.classes, self.threshold = self._task.classes, threshold
        self.positive = None if threshold is None else self.classes[data.positive]
        self._layout = Layout(data.kind, raw_shape, data.dtype, bits=data.bits)

    def predict(self, inputs: Any) -> NDArray[Any]:
        """Return each row's class, by its name, or its predicted values, labels, mask or token classes.

        Rows whose results differ in shape come in an array of objects.
        """
        return self._each(self._task.answers, inputs)

    __call__ = predict

    def probabilities(self, inputs: Any) -> NDArray[np.float32]:
        """Return each row's probabilities, with a column for each of `classes`."""
        return self._each(lambda outputs: self._task.probabilities(outputs).numpy(), inputs)

    def encode(self, inputs: Any) -> Iterator[Any]:
        """Yield batches of what the exported program takes: arrays, or dicts or tuples of tensors."""
        if self.data.is_padded:
            yield from (self._batch([row]) for row in self._unpadded_rows(inputs))
            return
        if self.data.kind == "table":
            for rows in self._table_rows(inputs):
                yield from np.array_split(rows, math.ceil(len(rows) / BATCH_ROWS))
            return
        inputs = [inputs] if isinstance(inputs, str | Path | bytes | Image.Image) else inputs
        for first in range(0, len(inputs), BATCH_ROWS):
            places = range(first, min(first + BATCH_ROWS, len(inputs)))
            yield np.stack([self._row(inputs[place], f"input {place}") for place in places])

    def to_onnx(self, path: str | Path) -> Path:
        """Write the model and its preprocessing as an ONNX file, which onnxruntime checks against torch.

        Raises:
            TitheError: If the `onnx` extra is missing, or the model cannot be converted or fails the check.
        """
        require_extra("onnx")
        from tithe.onnx_export.writing import write_onnx

        write_onnx(Path(path), self.pipeline, self._task, self._layout.shape)
        return Path(path)

    def _each(self, result: Callable[[torch.Tensor], NDArray[Any]], inputs: Any) -> NDArray[Any]:
        if self.data.is_padded:
            return self._by_shape(result, self._unpadded_rows(inputs))
        found = [result(self._run(batch)) for batch in self.encode(inputs)]
        if found and self.data.task == "per-token":  # less the padding
            return _together([each[: len(row)] for each, row in zip(chain(*found), inputs, strict=True)])
        return np.concatenate(found) if found else self._nothing(result)

    def _by_shape(self, result: Callable[[torch.Tensor], NDArray[Any]], rows: list[Any]) -> NDArray[Any]:
        """Only rows of one shape share a batch, so none is padded and none can affect another's result."""
        alike = defaultdict(list)
        found: dict[int, Any] = {}
        for place, row in enumerate(rows):
            alike[tuple(getattr(as_tensor(each), "shape", None) for each in leaves(row))].append(place)
        for places in alike.values():
            for first in range(0, len(places), BATCH_ROWS):
                batch = places[first : first + BATCH_ROWS]
                found |= dict(
                    zip(batch, result(self._run(self._batch([rows[at] for at in batch]))), strict=True)
                )
        return _together([found[place] for place in range(len(rows))]) if rows else self._nothing(result)

    def _nothing(self, result: Callable[[torch.Tensor], NDArray[Any]]) -> NDArray[Any]:
        shape = self._task.output_shape(torch.empty((0, *self.data.target_shape)))
        return result(self._task.predictions(torch.empty(shape)))

    def _run(self, batch: Any) -> torch.Tensor:
        with torch.no_grad():
            outputs: torch.Tensor = self.pipeline(
                torch.from_numpy(batch) if isinstance(batch, np.ndarray) else batch
            )
        return outputs

    def _batch(self, rows: list[Any]) -> Any:
        return as_block_of_ids(rows, len(rows[0])) if self._tokenizer else collate(rows)

    def _unpadded_rows(self, inputs: Any) -> list[Any]:
        if self._tokenizer:
            return self._tokenizer.ids(self._texts(inputs))
        rows, keys = (
            [inputs] if isinstance(inputs, Mapping) else [inputs[at] for at in range(len(inputs))],
            self.data.keys,
        )
        for place, row in enumerate(rows):
            if (
                not has_parts(row)
                or isinstance(row, Mapping) != bool(keys)
                or (keys and set(keys) - set(row))
            ):
                wanted = f"a dict with the keys {', '.join(keys)}" if keys else "a tuple of its inputs"
                raise TitheError(f"input {place} must be {wanted}")
        return [{key: row[key] for key in keys} for row in rows] if keys else rows

    def _texts(self, inputs: Any) -> list[str]:
        """A string is a text. A file must be given as a Path."""
        name, inputs = str(self.data.text), [inputs] if isinstance(inputs, str) else inputs
        listed = isinstance(inputs, Sequence) or getattr(inputs, "ndim", None) == 1
        if listed and not any(isinstance(each, Mapping) for each in inputs):
            if wrong := [place for place, each in enumerate(inputs) if not isinstance(each, str)]:
                raise TitheError(f"input {wrong[0]} is not text")
            return list(inputs)
        columns = (block.column(name).distinct for block in self._table(inputs, [name]).blocks())
        return [text for texts, places in columns for text in texts.take(places).to_pylist()]

    def _table(self, inputs: Any, names: list[str]) -> Table:
        if isinstance(inputs, str | Path):
            (table,) = open_tables([Path(inputs)], Wanted(names, self.data.headers)).values()
            return table
        block = as_block(inputs, names)
        return Table(lambda: [block] if block.rows else [], keep=True)

    def _row(self, one: Any, place: str) -> NDArray[Any]:
        layout = self._layout
        if isinstance(one, str | Path | bytes | Image.Image):
            if layout.kind != "image":
                raise TitheError(f"{place}: this model takes {layout.dtype} arrays of shape {layout.shape}")
            picture = Path(one) if isinstance(one, str) else one
            return decode(
                picture, layout, str(picture) if isinstance(picture, Path) else place, self.data.rules
            )
        return as_row(one, layout, place)

    def _table_rows(self, inputs: Any) -> Iterator[NDArray[Any]]:
        columns, is_file = self.data.columns, isinstance(inputs, str | Path)
        table = self._table(inputs, [column["name"] for column in columns])
        if table.first:
            table.survey([column["name"] for column in columns if "categories" not in column])
            encoder = Encoder(table, columns, self.data.rules, is_file)
            yield from (encoder.inputs(block, columns, self.data.dtype) for block in table.blocks())


def _together(results: list[Any]) -> NDArray[Any]:
    if len({np.shape(each) for each in results}) == 1:
        return np.array(results)
    return np.fromiter(results, object)
