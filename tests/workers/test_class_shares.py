"""The final training on skewed classes: the kept model must serve the guide rows' shares."""

import numpy as np
import pytest
import torch

import tithe
from tests.bench import Bench
from tests.data_files import write_skewed
from tests.synthetic import pattern_data, same_weights
from tithe.selectors.baselines import Full
from tithe.workers.class_shares import LogitOffsets
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training

SEARCH = {"space": {"lr": 0.02, "layers": 0, "batch_size": 32}}


@pytest.mark.parametrize(
    ("sections", "served"),
    [
        ({}, "guide"),
        ({"final": {"epochs": 1, "pretrain": {"epochs": 30, "fraction": 1, "optimizer": "lbfgs"}}}, True),
        ({"subset": {"check": False}}, False),
        ({"subset": {"selector": "random"}}, False),
        ({"hooks": {"loss": "user_models:loss"}}, False),
    ],
    ids=["default", "second-order", "no check", "random", "own loss"],
)
def test_the_kept_model_predicts_a_rare_class_as_often_as_the_guide_has_it(
    engine, home, tmp_path, sections, served
):
    data = write_skewed(tmp_path, every=12, side=4)
    bench = Bench(engine, home, data=data, model="mlp", search=SEARCH, **sections)
    bench.finish()
    chances = tithe.load(bench.folder / "model").probabilities(bench.splits.test.examples.inputs)
    assert 0.19 < chances[:, 2].mean() < 0.31 if served else chances[:, 2].mean() < 0.14


def test_classes_that_agree_train_as_if_nothing_were_asked():
    plain, asked = (
        Training.of(Recipe("mlp", {}, Full(), 2, 0, class_shares=each), pattern_data())
        for each in (None, "guide")
    )
    for training in (plain, asked):
        training.train_until(2)
    assert same_weights(plain.model, asked.model)


def test_rows_that_a_selector_has_evened_out_are_not_corrected_twice():
    data = pattern_data(rows=2000)
    data.train.labels[400:] = 0
    offsets = LogitOffsets(data, wanted="guide")
    offsets.follow(np.arange(1600))
    assert offsets.values[0] - offsets.values[1:].mean() == pytest.approx(np.log(13), abs=0.3)
    offsets.follow(np.arange(400))
    assert torch.equal(offsets.values, torch.zeros(4))
