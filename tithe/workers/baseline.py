"""The score of a constant guess, which a model must beat to have learnt anything."""

import math
import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
from torch import Tensor

from tithe.data.device import DeviceSplit
from tithe.models.calling import run_model
from tithe.models.outputs import main_output
from tithe.selectors.probe import inference
from tithe.workers.device_model import DeviceModel
from tithe.workers.scoring import Scoring


def constant_score(model: DeviceModel, split: DeviceSplit, objective: str) -> float | None:
    """Score the best constant on these rows: their classes' shares, or their mean or median.

    None if the user's own objective or loss has no value for a constant, as a correlation has none.
    """
    labels, hooks = split.on_device(split.labels), model.hooks
    if objective == "loss" and (model.behaviour.label_parameter or (hooks.loss and labels.ndim > 1)):
        return None
    if labels.ndim > 1:
        hooks = replace(hooks, loss=None)
    scoring = Scoring(model.data.info, hooks, objective)  # without the model's threshold
    task = scoring.task
    constant = task.constant(labels, objective)
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        if labels.ndim > 1:
            guesses = ((task.repeated(constant, each), each) for each in labels.split(model.chunk_rows))
            scores = scoring.scores_by_batch((logits, each, logits) for logits, each in guesses)
        else:
            logits = task.repeated(constant, labels).clone()
            scores = scoring.scores(logits, labels, _for_loss(model, split, logits))
        return score if math.isfinite(score := scores.of(objective)) else None
    return None


def _for_loss(model: DeviceModel, split: DeviceSplit, logits: Tensor) -> Tensor:
    """The guess in the form of the model's own outputs, which is what hooks.loss takes."""
    inputs, _ = next(model.batches(split, np.zeros(2, np.int64), 2))
    with inference(model.module):
        shape = main_output(run_model(model.module, inputs)).shape[1:]
    scale = model.behaviour.form.scale if model.behaviour.raw_loss else "logits"
    guess = (
        logits if scale in ("logits", "log-sigmoid") else logits.exp()
    )  # these logits are log-probabilities
    if math.prod(shape) < logits.shape[1]:  # one output for two classes
        guess = guess[:, 1] - guess[:, 0] if scale == "logits" else guess[:, 1]
    return guess.reshape(len(logits), *shape)
