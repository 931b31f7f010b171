"""Runs that stop part-way along their schedule are scored by averaged weights."""

from dataclasses import replace

import pytest
import torch

from tests.synthetic import pattern_data, same_weights, through_a_file
from tithe.selectors.baselines import Full
from tithe.workers.averaging import POWER, AveragedWeights
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training

NOISY = Recipe(
    "mlp", {"optimizer": "adam", "lr": 0.03, "batch_size": 8, "hidden": 32}, Full(), 20, 0, averaged=True
)


def test_later_steps_count_for_more_and_the_model_gets_its_own_weights_back():
    model = torch.nn.Linear(1, 1, bias=False)
    averaged = AveragedWeights(model)
    for step in range(1, 1001):
        model.weight.data.fill_(step)
        averaged.update()
    with averaged.in_model():
        assert model.weight.item() == pytest.approx(1000 * (POWER + 1) / (POWER + 2), rel=0.01)
    assert model.weight.item() == 1000


def scored(training, epochs):
    training.train_until(epochs)
    with training.evaluating():
        training.report()
    return training.trial.measurements[-1].metrics["loss"]


def test_averaging_changes_the_score_alone_and_survives_a_pause():
    data = pattern_data()
    data.train.labels[::3] = data.train.labels[::3][::-1].copy()  # so that steps stay noisy
    plain, unbroken, paused, continued = (
        Training.of(recipe, data) for recipe in (replace(NOISY, averaged=False), *[NOISY] * 3)
    )
    scored(paused, 1.5)
    continued.trial.load_state_dict(through_a_file(paused.trial.state_dict()))
    assert scored(continued, 2) == scored(unbroken, 2) != scored(plain, 2)
    assert same_weights(plain.model, continued.model)
