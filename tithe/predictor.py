"""An exported model, loaded to predict from raw inputs."""

import json
import math
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import nn

from tithe.data.dataset import DataInfo
from tithe.data.functions import as_row
from tithe.data.pictures import decode
from tithe.data.sheets import Block, read_blocks
from tithe.data.sources import Layout
from tithe.data.tables import Table
from tithe.errors import TitheError
from tithe.models.build import build_model
from tithe.models.catalog import BUILTIN_MODELS
from tithe.models.pipeline import DESCRIPTION, MODEL_FORMAT, PROGRAM, WEIGHTS, Pipeline

BATCH_ROWS = 64


def load(folder: str | Path) -> "Predictor":
    """Load only what you trust: a model's description names code to run."""
    folder = Path(folder)
    try:
        kept = json.loads((folder / DESCRIPTION).read_text())
    except (OSError, ValueError) as error:
        raise TitheError(f"{folder} holds no model that Tithe exported: {error}") from None
    if kept["format"] > MODEL_FORMAT:
        raise TitheError(f"{folder} was exported by a later release of Tithe")
    fields: dict[str, Any] = {
        key: tuple(each) if isinstance(each, list) else each for key, each in kept["data"].items()
    }
    info = DataInfo(**fields)
    if kept["model"] not in BUILTIN_MODELS and (folder / PROGRAM).exists():
        with warnings.catch_warnings(action="ignore"):
            pipeline: nn.Module = torch.export.load(folder / PROGRAM).module()
    else:
        model = build_model(kept["model"], kept["config"], info)
        model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        pipeline = Pipeline(model, info).eval()
    raw_shape = kept.get("raw_shape") or (*info.shape[1:], info.shape[0])  # format 1 held images alone
    return Predictor(pipeline, info, kept["config"], tuple(raw_shape))


class Predictor:
    def __init__(
        self, pipeline: nn.Module, data: DataInfo, config: dict[str, Any], raw_shape: tuple[int, ...]
    ) -> None:
        self.pipeline = pipeline
        self.data = data
        self.config = config
        self.classes = list(data.class_names or range(data.classes)) if data.task == "classification" else []
        self._layout = Layout(data.kind, raw_shape, data.dtype)

    def predict(self, inputs: Any) -> NDArray[Any]:
        """Each row's class, by its name, or its predicted value."""
        outputs = self._outputs(inputs).numpy()
        return np.array(self.classes)[outputs.argmax(axis=1)] if self.classes else outputs

    __call__ = predict

    def probabilities(self, inputs: Any) -> NDArray[np.float32]:
        """A column for each of `classes`."""
        if not self.classes:
            raise TitheError("a regression has no probabilities")
        return self._outputs(inputs).softmax(dim=1).numpy()

    def encode(self, inputs: Any) -> Iterator[NDArray[Any]]:
        """Batches of the arrays that the exported program takes."""
        if self.data.kind == "table":
            for rows in self._table_rows(inputs):
                yield from np.array_split(rows, math.ceil(len(rows) / BATCH_ROWS))
            return
        inputs = [inputs] if isinstance(inputs, str | Path | bytes | Image.Image) else inputs
        for first in range(0, len(inputs), BATCH_ROWS):
            places = range(first, min(first + BATCH_ROWS, len(inputs)))
            yield np.stack([self._row(inputs[place], f"input {place}") for place in places])

    def _outputs(self, inputs: Any) -> torch.Tensor:
        with torch.no_grad():
            outputs = [self.pipeline(torch.from_numpy(batch)) for batch in self.encode(inputs)]
        return (
            torch.cat(outputs) if outputs else torch.empty((0, len(self.classes)) if self.classes else (0,))
        )

    def _row(self, one: Any, place: str) -> NDArray[Any]:
        layout = self._layout
        if isinstance(one, str | Path | bytes | Image.Image):
            if (layout.kind, layout.dtype) != ("image", "uint8"):
                raise TitheError(f"{place}: this model takes {layout.dtype} arrays of shape {layout.shape}")
            picture = Path(one) if isinstance(one, str) else one
            return decode(picture, layout.shape, str(picture) if isinstance(picture, Path) else place)
        if layout.dtype == "uint8" and np.asarray(one).dtype.kind == "f":
            raise TitheError(
                f"{place}: this model takes pixels as whole numbers from 0 to 255, and scales them itself"
            )
        return as_row(one, layout, place)

    def _table_rows(self, inputs: Any) -> Iterator[NDArray[np.float32]]:
        names = [column["name"] for column in self.data.columns]
        if isinstance(inputs, str | Path):
            table = Table(partial(read_blocks, Path(inputs), names), names)
        else:
            block = _as_block(inputs, names)
            table = Table(lambda: [block] if block.rows else [], names)
        return (table.inputs(block, self.data.columns) for block in table.blocks())


def _as_block(rows: Any, names: list[str]) -> Block:
    """A DataFrame, an Arrow table, one record or several, or an array with the columns in order."""
    rows = [rows] if isinstance(rows, Mapping) else rows
    if isinstance(rows, pa.Table):
        columns = rows.to_pydict()
    elif hasattr(rows, "columns"):
        columns = {name: rows[name].to_list() for name in rows.columns}
    elif len(rows) and isinstance(rows[0], Mapping):
        columns = {
            name: [row.get(name) for row in rows] for name in {name: None for row in rows for name in row}
        }
    elif np.ndim(rows) == 2 and np.shape(rows)[1] == len(names):
        columns = dict(zip(names, np.asarray(rows).T.tolist(), strict=True))
    elif len(rows):
        raise TitheError(f"the inputs must be rows with the columns {', '.join(names)[:500]}")
    else:
        columns = {}
    # As text, since a column may mix numbers and words.
    cells = [pa.array(["" if each is None else str(each) for each in values]) for values in columns.values()]
    return Block("the inputs, row", range(len(rows)), list(map(str, columns)), cells, ",")
