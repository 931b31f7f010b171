"""The score of a constant guess, which a model must beat to have learnt anything."""

import math
import warnings
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from tithe.data.device import DeviceSplit
from tithe.models.outputs import main_output
from tithe.selectors.probe import inference
from tithe.workers.device_model import DeviceModel
from tithe.workers.scoring import Scoring


def constant_score(model: DeviceModel, split: DeviceSplit, objective: str) -> float | None:
    """Score the best constant on these rows: their classes' shares, or their mean or median.

    None if the user's own objective or loss has no value for a constant, as a correlation has none.
    """
    labels = torch.from_numpy(split.labels).to(model.data.device)
    scoring = Scoring(model.data.info, model.hooks, objective)  # without the model's threshold
    logits = scoring.task.constant(labels, objective).repeat(len(labels), 1)
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        scores = scoring.scores(logits, labels, _for_loss(model, split, logits))
        return score if math.isfinite(score := scores.of(objective)) else None
    return None


def _for_loss(model: DeviceModel, split: DeviceSplit, logits: Tensor) -> Tensor:
    """The guess in the form of the model's own outputs, which is what hooks.loss takes."""
    inputs, _ = next(model.batches(split, np.zeros(2, np.int64), 2))
    with inference(model.module):
        shape = main_output(model.module(inputs)).shape[1:]
    scale = model.behaviour.form.scale if model.behaviour.raw_loss else "logits"
    guess = (
        logits if scale in ("logits", "log-sigmoid") else logits.exp()
    )  # these logits are log-probabilities
    if math.prod(shape) < logits.shape[1]:  # one output for two classes
        guess = guess[:, 1] - guess[:, 0] if scale == "logits" else guess[:, 1]
    return guess.reshape(len(logits), *shape)
