"""What every trainable must satisfy, but the user's own loop. Lightning's stops only between epochs."""

import time
from dataclasses import replace

import pytest
import torch

from tests.synthetic import pattern_data, through_a_file
from tithe.selectors.glister import Glister
from tithe.workers import trial as trial_module
from tithe.workers.errors import DeadlineError, TrialTimeError
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.registry import TRAINABLES
from tithe.workers.trial import Controls, TrialContext

USUAL = Recipe(
    "cnn", {"channels": 4, "batch_size": 16}, Glister(0.3), 2, 1, augment=("crop",), objective="accuracy"
)
SEARCH = {"channels": 2, "cells": 1, "tune_epochs": 1, "batch_size": 16}
RECIPES = {"darts-pt": replace(USUAL, model="nas-bench-201", config=SEARCH)}
RECIPES["lightning"] = replace(
    USUAL, model="tests.workers.trainers:build", config={"lr": 0.01, "batch_size": 16}
)
STEPS = 3  # of an epoch: 48 of 160 rows

every = pytest.mark.parametrize("name", sorted(TRAINABLES.keys() - {"own"}))
stepwise = pytest.mark.parametrize("name", sorted(TRAINABLES.keys() - {"own", "lightning"}))


def begin(name, checkpoint=None, **controls):
    trial = TrialContext(RECIPES.get(name, USUAL), pattern_data(rows=200), controls=Controls(**controls))
    if checkpoint:
        trial.load_state_dict(through_a_file(checkpoint, name != "lightning"))
    return trial


def finish(name, trial):
    TRAINABLES[name](trial.recipe.config, trial)
    return trial


def assert_same_result(trial, other):
    weights = (each.state_dict()["objects"]["model"] for each in (trial, other))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert trial.measurements[-1].metrics == other.measurements[-1].metrics
    assert trial.facts.get("decisions") == other.facts.get("decisions")


@pytest.fixture
def unbroken(name, monkeypatch):
    """A whole run that saved its progress at every chance, and what it saved."""
    saved = []
    with monkeypatch.context() as patch:
        patch.setattr(trial_module, "PROGRESS_SECONDS", 0)
        trial = finish(
            name,
            begin(name, save_progress=lambda state: saved.append(through_a_file(state, name != "lightning"))),
        )
    return trial, saved


@stepwise
def test_it_reports_the_objective_and_its_work(name):
    trial = finish(name, begin(name))
    result = trial.measurements[-1]
    assert 0 < result.metrics["accuracy"] <= 1
    assert (result.epochs, result.steps, result.rows) == (2, STEPS * trial.epoch, 16 * STEPS * trial.epoch)
    assert result.seconds == trial.training_seconds > 0


@stepwise
def test_an_interrupted_and_continued_run_equals_an_unbroken_one(name, unbroken):
    whole, saved = unbroken
    chosen = [saved[place] for place in (0, 2, len(saved) // 2, -1)]
    assert {bool(state["step"]) for state in chosen} == {True, False}
    for state in chosen:
        continued = finish(name, begin(name, state))
        assert_same_result(continued, whole)
        assert continued.steps == whole.steps - STEPS * state["epoch"] - state["step"]


@stepwise
def test_at_the_deadline_it_saves_its_progress_and_stops_in_mid_epoch(name, monkeypatch):
    saved = []
    trial = begin(name, deadline=1, save_progress=saved.append)
    monkeypatch.setattr(time, "time", lambda: trial.steps / 4)
    with pytest.raises(DeadlineError):
        finish(name, trial)
    assert [(state["epoch"], state["step"]) for state in saved] == [(1, 1)]
    assert (trial.steps, trial.measurements) == (4, [])


@every
def test_it_fails_at_its_time_limit(name):
    with pytest.raises(TrialTimeError, match=r"limits\.trial_time"):
        finish(name, begin(name, time_limit=1e-9))


@stepwise
def test_measuring_trains_nothing(name, unbroken):
    result = finish(name, begin(name, unbroken[1][0], action="measure")).measurements[-1]
    assert (result.epochs, result.steps, result.rows) == (0.333333, 0, 0)


@pytest.mark.parametrize("name", ["lightning"])
def test_one_that_stops_between_epochs_is_continued_and_measured_from_there(name, unbroken):
    whole, (saved,) = unbroken
    continued, result = finish(name, begin(name, saved)).measurements[-1], whole.measurements[-1]
    assert (continued.metrics, continued.rows, result.rows) == (result.metrics, 16 * STEPS, 32 * STEPS)
    measured = finish(name, begin(name, saved, action="measure")).measurements[-1]
    assert (measured.epochs, 0 < measured.metrics["accuracy"] <= 1) == (1, True)
    assert measured.metrics["loss"] == pytest.approx(whole.measurements[0].metrics["val_loss"])
