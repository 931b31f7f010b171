"""An exported model, loaded to predict from raw inputs."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import nn

from tithe.data.dataset import DataInfo
from tithe.data.pictures import decode
from tithe.data.readers.functions import as_row
from tithe.data.readers.header import Wanted
from tithe.data.readers.memory import as_block
from tithe.data.readers.table_files import open_tables
from tithe.data.sources import Layout
from tithe.data.tables import Encoder, Table
from tithe.errors import TitheError
from tithe.models.exported import data_info, load_pipeline
from tithe.models.pipeline import DESCRIPTION, MODEL_FORMAT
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
    raw_shape = kept.get("raw_shape") or (*info.shape[1:], info.shape[0])  # format 1 held images alone
    return Predictor(pipeline, info, kept["config"], tuple(raw_shape), kept.get("threshold"))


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
    ) -> None:
        self.pipeline = pipeline
        self.data = data
        self.config = config
        self._task = task_of(data, threshold=threshold)
        self.classes, self.threshold = self._task.classes, threshold
        self.positive = None if threshold is None else self.classes[data.positive]
        self._layout = Layout(data.kind, raw_shape, data.dtype, bits=data.bits)

    def predict(self, inputs: Any) -> NDArray[Any]:
        """Return each row's class, by its name, or its predicted value."""
        return self._task.answers(self._outputs(inputs))

    __call__ = predict

    def probabilities(self, inputs: Any) -> NDArray[np.float32]:
        """Return each row's probabilities, with a column for each of `classes`."""
        return self._task.probabilities(self._outputs(inputs)).numpy()

    def encode(self, inputs: Any) -> Iterator[NDArray[Any]]:
        """Yield batches of the arrays that the exported program takes."""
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
        return torch.cat(outputs) if outputs else self._task.predictions(torch.empty((0, self.data.outputs)))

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
        names = [column["name"] for column in columns]
        if is_file:
            (table,) = open_tables([Path(inputs)], Wanted(names, self.data.headers)).values()
        else:
            block = as_block(inputs, names)
            table = Table(lambda: [block] if block.rows else [], keep=True)
        if table.first:
            table.survey([column["name"] for column in columns if "categories" not in column])
            encoder = Encoder(table, columns, self.data.rules, is_file)
            yield from (encoder.inputs(block, columns, self.data.dtype) for block in table.blocks())
