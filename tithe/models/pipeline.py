"""A trained model with its preprocessing, as it is kept and exported."""

from typing import Any

import torch
from torch import Tensor, nn

from tithe.data.dataset import DataInfo
from tithe.data.items import Batch
from tithe.data.preparation import preparation
from tithe.models.calling import run_model
from tithe.models.outputs import OutputForm, as_rows, to_logits, with_spare_row
from tithe.tasks.registry import task_of

BUILDER = "builder.pickle"  # of a model that has neither a program nor a module
MODEL_FORMAT = 3
DESCRIPTION, WEIGHTS, PROGRAM = "model.json", "weights.safetensors", "model.pt2"
EXTRA_STATE = "extra_state.pt"  # what of a state dict safetensors cannot hold
TOKENIZER, ONNX = "tokenizer.json", "model.onnx"


class Pipeline(nn.Module):
    """Maps raw inputs to logits, or to predictions in the target's own units."""

    def __init__(self, model: nn.Module, info: DataInfo, form: OutputForm | None = None) -> None:
        super().__init__()
        self.prepare = preparation(info)
        self.model = model
        self._task = task_of(info)
        self._form = form or OutputForm()

    def forward(self, raw: Any) -> Tensor:
        raw, task = raw if isinstance(raw, Tensor) else Batch(raw), self._task
        inputs = self.prepare(raw).clone(memory_format=torch.contiguous_format)  # which every model can take
        returned = (
            with_spare_row(self.model, inputs) if self._form.needs_two_rows else run_model(self.model, inputs)
        )
        return task.predictions(
            as_rows(to_logits(returned, self._form.scale), task.info.outputs, task.class_axis)
        )
