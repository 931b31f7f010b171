"""A model on its data, in the layout and precision that suit the device."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from tithe.data.augment import Augmentation
from tithe.data.dataset import Indices
from tithe.data.device import DeviceData, DeviceSplit
from tithe.data.items import Inputs, with_first_again
from tithe.errors import TitheError
from tithe.models.calling import run_model
from tithe.models.outputs import WithLoss, as_rows, carried_loss, main_output, to_logits, with_spare_row
from tithe.seeding import stream
from tithe.selectors.base import LastLayer
from tithe.selectors.probe import UnreadableError, inference, read_last_layer
from tithe.workers.dropout import quicken_dropout
from tithe.workers.errors import DivergedError
from tithe.workers.hooks import Hooks
from tithe.workers.model_checks import Behaviour, examine
from tithe.workers.random_state import seed_globals
from tithe.workers.row_limit import RowLimit
from tithe.workers.scoring import Scores, Scoring
from tithe.workers.tuning import (
    FLOPS_A_THREAD,
    Precision,
    choose_layout,
    set_tf32,
    step_flops,
    wants_bfloat16,
)

logger = logging.getLogger(__name__)

# Input values per scoring batch: a CPU wants the activations in cache, a GPU wants few launches.
SCORING_VALUES = {"cpu": 2**16, "cuda": 2**21}
MAX_SCORING_ROWS = 8192  # a row of a few values may become many inside the model


class DeviceModel:
    """Runs a model on batches of its data: to train it, to evaluate it and to score rows for selectors."""

    def __init__(
        self,
        model: nn.Module,
        data: DeviceData,
        batch_size: int,
        precision: Precision,
        hooks: Hooks,
        built_in: bool = True,
        objective: str = "loss",
    ) -> None:
        self.module = model.to(data.device)
        model.train()
        if data.device.type == "cpu":
            quicken_dropout(model)
        self.data = data
        self.batch_size = batch_size
        self.scoring = Scoring(data.info, hooks, objective)
        self.hooks = hooks
        self._precision = precision
        self._scoring_rows = limit = RowLimit("scoring", _chunk_rows(data, batch_size))
        self.behaviour = Behaviour()
        if not built_in:
            self.behaviour = limit.retrying(lambda: examine(model, data, min(batch_size, limit.rows), hooks))
        sample, _ = next(data.train.batches(np.arange(2), 2))
        self._built_in = built_in
        self._layout = torch.contiguous_format if data.info.is_padded else choose_layout(model, sample)
        self._sample = sample.clone(memory_format=self._layout)
        # bfloat16 rounds a probability of 0.999 to 1, which has no logit.
        self.bfloat16 = self.behaviour.form.scale == "logits" and wants_bfloat16(
            precision, model, self._sample.clone(), batch_size, data.device
        )
        self.apply_precision()

    def apply_precision(self) -> None:
        """Set the process's TF32 flags for this model, and name the precision that results."""
        tf32 = set_tf32(self._precision, self.module, self.data.device)
        self.precision = "bfloat16" if self.bfloat16 else "tf32" if tf32 else "float32"

    def use_default_layout(self) -> None:
        """Give up the channels-last layout."""
        self._layout = torch.contiguous_format
        self.module.to(memory_format=self._layout)  # type: ignore[call-overload]

    def forward(self, inputs: Inputs, labels: Tensor | None = None) -> Any:
        """Run a training batch, and return its outputs as the loss takes them."""
        return to_logits(self._run(inputs, labels), self.behaviour.training_scale)

    def _run(self, inputs: Inputs, labels: Tensor | None) -> Any:
        alone, name = self.behaviour.form.needs_two_rows and len(inputs) == 1, self.behaviour.label_parameter
        if not name or labels is None:
            return with_spare_row(self.module, inputs) if alone else run_model(self.module, inputs)
        given = (with_first_again(inputs), with_first_again(labels)) if alone else (inputs, labels)
        returned = run_model(self.module, given[0], **{name: given[1]})
        return WithLoss(main_output(returned)[: len(labels)], carried_loss(returned))

    def run_one_row(self) -> Any:
        """Run the model on a row that is on the device already, to time it."""
        return self._run(self._row, None)

    @cached_property
    def _row(self) -> Any:
        return self._sample[:1].clone()

    @cached_property
    def useful_threads(self) -> int:
        """How many threads a training step could keep busy."""
        rows = min(self.batch_size, len(self.data.train))
        return int(step_flops(self.module, self._sample.clone(), rows) / FLOPS_A_THREAD)

    @property
    def chunk_rows(self) -> int:
        """How many rows to run at once where the batch size does not matter."""
        return self._scoring_rows.rows

    def autocast(self) -> torch.autocast:
        """Return the context that runs the model in its precision."""
        return torch.autocast(self.data.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False)

    def batches(
        self,
        split: DeviceSplit,
        positions: Indices,
        batch_size: int,
        augmentation: Augmentation | None = None,
    ) -> Iterator[tuple[Any, Tensor]]:
        """Yield a split's batches in the model's layout."""
        for inputs, labels in split.batches(positions, batch_size, augmentation):
            yield inputs.to(memory_format=self._layout), labels

    def settle_threshold(self) -> None:
        """Choose the task's threshold, if it takes one, on the validation rows. Later scores use it."""
        if self.scoring.task.takes_threshold:
            threshold = self.evaluate(self.data.validation, tune=True).threshold
            self.scoring.task = replace(self.scoring.task, threshold=threshold)

    def evaluate(self, split: DeviceSplit, positions: Indices | None = None, tune: bool = False) -> Scores:
        """Score the model on a split, or on some of its rows. `tune` is as for `Scoring.scores`."""
        positions = np.arange(len(split)) if positions is None else positions
        scores = self._scoring_rows.retrying(partial(self._scores, split, positions, tune))
        if not math.isfinite(scores.loss):
            raise DivergedError("diverged: the held-out loss was not finite")
        if not math.isfinite(scores.own or 0):
            raise TitheError(f"the objective returned {scores.own}")
        return scores

    def logits(self, split: DeviceSplit, positions: Indices) -> Tensor:
        """Return the outputs for some rows, where those have one shape."""
        outputs = self._scoring_rows.retrying(partial(self._outputs, split, positions))
        return as_rows(self._for_scores(outputs)[0], self.data.info.outputs)

    def _scores(self, split: DeviceSplit, positions: Indices, tune: bool) -> Scores:
        if self.scoring.task.is_dense or self.data.info.is_padded or self.behaviour.label_parameter:
            with inference(self.module):
                return self.scoring.scores_by_batch(self._evaluated(split, positions), tune)
        logits, for_loss = self._for_scores(self._outputs(split, positions))
        return self.scoring.scores(logits, split.on_device(split.labels[positions]), for_loss, tune)

    def _outputs(self, split: DeviceSplit, positions: Indices) -> Tensor:
        batches, order = self._scoring_batches(split, positions)
        with inference(self.module), self.autocast():
            for number, (inputs, _) in enumerate(batches):
                part = main_output(run_model(self.module, inputs))
                if not number:  # small tensors that outlive their batches keep the heap from being reused
                    outputs: Tensor = part.new_empty((len(order) + len(part), *part.shape[1:]))
                outputs[number * len(part) :][: len(part)] = part
        return outputs.float()[np.argsort(order)]

    def _evaluated(self, split: DeviceSplit, positions: Indices) -> Iterator[tuple[Tensor, Tensor, Any]]:
        seed_globals(0)
        for inputs, labels in self.batches(split, positions, self.chunk_rows):
            with self.autocast():
                returned = self._run(inputs, labels)
            logits, for_loss = self._for_scores(main_output(returned).float())
            yield logits, labels, returned if isinstance(returned, WithLoss) else for_loss

    def _for_scores(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs as logits, and as the loss takes them."""
        logits = to_logits(outputs, self.behaviour.form.scale)
        return logits, outputs if self.behaviour.raw_loss else logits

    @cached_property
    def has_last_layer(self) -> bool:
        """Whether selectors can read the model. A `last_layer` that is named wrongly raises instead."""
        try:
            return self._built_in or bool(self.score("guide", np.zeros(2, np.int64)))
        except UnreadableError as error:
            logger.info("subsets are drawn at random: %s", error)
            return False

    def score(self, name: Literal["train", "guide"], positions: Indices) -> LastLayer:
        """Return the last layer's inputs and outputs on some rows, for a selector."""
        split = self.data.train if name == "train" else self.data.guide

        def read() -> LastLayer:
            batches, order = self._scoring_batches(split, positions)
            batches = ((inputs, self.scoring.task.for_selectors(labels)) for inputs, labels in batches)
            with self.autocast():
                return read_last_layer(self.module, batches, order, self.hooks.last_layer)

        scores = self._scoring_rows.retrying(read)
        if not np.isfinite(scores.logits).all():
            raise DivergedError("diverged: the model's outputs were not finite")
        return scores

    def _scoring_batches(
        self, split: DeviceSplit, positions: Indices
    ) -> tuple[Iterator[tuple[Any, Tensor]], Indices]:
        """Batches of the rows, and the order that the rows come in.

        They are shuffled and of one size, since a supernet normalises by the batch and data may be sorted.
        """
        seed_globals(0)  # a model that is random even in evaluation scores the same every time
        count = math.ceil(len(positions) / self.chunk_rows)
        size = max(math.ceil(len(positions) / count), 2)  # some models cannot take one row
        count = math.ceil(len(positions) / size)
        order = split.shuffled(positions, stream("scoring"))
        return self.batches(split, np.resize(positions[order], count * size), size), order


def _chunk_rows(data: DeviceData, batch_size: int) -> int:
    if data.info.tokens or data.info.is_padded:  # a token becomes many values inside its model
        return batch_size
    fitting = SCORING_VALUES[data.device.type] // math.prod(data.info.shape)
    return max(min(fitting, MAX_SCORING_ROWS), batch_size)
