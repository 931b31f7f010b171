"""GLISTER's check, on real training: idle on clean data, and at work when the training rows are damaged."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.specs import problems_of, spec_of
from tests.synthetic import made_up_learner, make_splits, patterns, same_weights, through_a_file
from tithe.data.dataset import Examples, Split
from tithe.data.device import DeviceData
from tithe.selectors.base import LastLayer, LocalSolver
from tithe.selectors.baselines import next_rows
from tithe.selectors.checking import CheckedProblem
from tithe.selectors.glister import Glister, GlisterProblem
from tithe.selectors.mismatch import class_weights, mismatch
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training

RECIPE = Recipe("mlp", {"hidden": 16, "layers": 1}, Glister(), 12, seed=0)


class Counting(LocalSolver):
    def __init__(self):
        super().__init__()
        self.seats = []

    def solve(self, problem):
        self.seats.append(len((selection := problem()).rows))
        return selection


def noisy_data(share):
    """The data, and which of its training rows have a wrong label."""
    splits = make_splits(patterns(10_000), patterns(10), 0.2, seed=0)
    train, labels = splits.train, splits.train.examples.labels.copy()
    wrong = np.random.default_rng(0).random(len(train.rows)) < share
    labels[train.rows[wrong]] = (train.labels[wrong] + 1 + np.arange(wrong.sum()) % 3) % 4
    train = Split(Examples(train.examples.inputs, labels), train.rows)
    return DeviceData(replace(splits, train=train), torch.device("cpu")), wrong


@pytest.mark.parametrize(("check", "seats"), [(True, [500] * 4), (False, [800] * 11)])
def test_on_clean_data_a_few_seats_are_contested_ever_more_rarely(check, seats):
    solver = Counting()
    Training.of(replace(RECIPE, selector=Glister(check=check)), noisy_data(0)[0], solver).train_until(12)
    assert solver.seats == seats


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_wrong_labels_are_left_out(optimizer):
    data, wrong = noisy_data(0.3)
    training = Training.of(replace(RECIPE, config=RECIPE.config | {"optimizer": optimizer}), data)
    training.train_until(7)
    assert wrong[training.subset.selection.rows].mean() < 0.08


@pytest.mark.parametrize(("per_class", "kept"), [(False, [800, 0]), (True, [400, 400])])
def test_dropping_labels_keeps_to_per_class(per_class, kept):
    def scores(labels):
        return LastLayer(np.zeros((1600, 1), np.float32), np.tile(np.float32([9, 0]), (1600, 1)), labels)

    candidates, guide = scores(np.arange(1600) % 2), scores(np.zeros(1600, np.int64))
    chosen = CheckedProblem(GlisterProblem(Glister(per_class=per_class), candidates, guide, 800, 16, 0))()
    assert np.bincount(candidates.labels[chosen.rows], minlength=2).tolist() == kept


@pytest.mark.parametrize("share", [0, 0.3])
def test_a_checkpoint_holds_what_the_check_found(share):
    data = noisy_data(share)[0]
    stopped, continued, unbroken = (Training.of(RECIPE, data) for _ in range(3))
    stopped.train_until(5)
    continued.trial.load_state_dict(through_a_file(stopped.trial.state_dict()))
    for training in (continued, unbroken):
        training.train_until(9)
    assert same_weights(continued.model, unbroken.model)


def test_harder_guide_rows_keep_the_whole_tournament_going():
    learner, solver = made_up_learner(8000, guide_rows=500), Counting()

    def score(split, positions):
        scores = learner.score(split, positions)
        return replace(scores, labels=scores.logits.argmax(axis=1)) if split == "train" else scores

    shifted = replace(learner, score=score, solver=solver)
    for epoch in range(4):
        Glister().select(shifted, epoch)
    assert solver.seats == [500, 800, 800, 800]


def test_rare_classes_are_drawn_as_often_as_the_guide_has_them_from_the_first_epoch():
    learner = made_up_learner(20_000, guide_rows=400)
    learner.train_labels[2000:] = 0
    shares = np.bincount(learner.train_labels[Glister(0.02).select(learner, 0).rows]) / 400
    assert shares.min() > 0.15


@pytest.mark.parametrize("classes", [2, 10, 300])
def test_chance_is_seldom_taken_for_a_difference(classes):
    rng = np.random.default_rng(0)
    labels = [(rng.integers(classes, size=5000), rng.integers(classes, size=200)) for _ in range(200)]
    assert sum(class_weights(*pair) is not None for pair in labels) <= 4
    assert sum(mismatch(rng.random(1000), rng.random(200)) != 0 for _ in range(200)) <= 6


@pytest.mark.parametrize(("gap", "expected"), [(6, 0.3), (1.2, 0)])
def test_labels_are_dropped_only_by_a_model_that_can_tell_them_apart(gap, expected):
    rng = np.random.default_rng(0)
    candidates = rng.normal(size=5000) + gap * (np.arange(5000) < 1500)
    assert mismatch(candidates, rng.normal(size=5000)) == pytest.approx(expected, abs=0.03)


@given(rows=st.integers(1, 200), share=st.floats(0, 1), pack=st.integers(0, 5))
def test_no_row_is_dealt_twice_from_one_pack(rows, share, pack):
    count = max(1, int(share * rows))
    turns = range(pack * (rows // count), (pack + 1) * (rows // count))
    taken = np.concatenate([next_rows(0, rows, turn, count) for turn in turns])
    assert len(set(taken)) == len(taken) > rows - count


def test_the_published_methods_do_without_it():
    darts_pt = {"model": None, "search": {"algorithm": "darts-pt"}}
    assert spec_of().subset.check is spec_of(**darts_pt, subset={"check": True}).subset.check is True
    assert spec_of(**darts_pt).subset.check is spec_of(subset={"greedy": "rounds"}).subset.check is False
    refused = problems_of("{data: digits, model: cnn, subset: {greedy: rounds, check: true}}")
    assert "tournament" in refused["subset.check"]
