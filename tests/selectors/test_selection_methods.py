"""Each selector against an independent statement of its method."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from tests.synthetic import made_up_learner, make_splits, pattern_data, patterns
from tithe.data.dataset import Split
from tithe.data.device import DeviceData
from tithe.selectors.base import LastLayer
from tithe.selectors.baselines import Full
from tithe.selectors.entropy import sampling_chances
from tithe.selectors.facility_location import representatives
from tithe.selectors.glister import Glister, GlisterProblem
from tithe.selectors.gradmatch import GradMatch, gradient_products, matching_pursuit
from tithe.selectors.lookahead import Lookahead
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training

WIDTH, CLASSES = 6, 3


def layer_and_scores(*counts):
    torch.manual_seed(0)
    layer = nn.Linear(WIDTH, CLASSES)
    features = [torch.randn(count, WIDTH) for count in counts]
    labels = [torch.randint(CLASSES, (count,)).numpy() for count in counts]
    return layer, *(
        LastLayer(h.numpy(), layer(h).detach().numpy(), y) for h, y in zip(features, labels, strict=True)
    )


def autograd_gradient(parameters, scores):
    parameters = parameters.detach().requires_grad_()
    weight, bias = parameters[:-CLASSES].view(CLASSES, WIDTH), parameters[-CLASSES:]
    logits = functional.linear(torch.from_numpy(scores.features), weight, bias)
    return torch.autograd.grad(functional.cross_entropy(logits, torch.from_numpy(scores.labels)), parameters)[
        0
    ]


def per_row_gradients(parameters, scores):
    return torch.stack(
        [autograd_gradient(parameters, scores.take([row])) for row in range(len(scores.labels))]
    )


@pytest.mark.parametrize("gradient", ["last-layer", "bias"])
def test_factored_gains_equal_autograds(gradient):
    layer, candidates, guide = layer_and_scores(20, 15)
    parameters, step = nn.utils.parameters_to_vector(layer.parameters()), 0.3
    rows = per_row_gradients(parameters, candidates)
    if gradient == "bias":
        rows[:, :-CLASSES] = 0
    needed = Glister(gradient=gradient)._needed
    lookahead, taken = Lookahead(needed(candidates), needed(guide), step), []
    for more in ([3], [5, 7, 11], [0]):
        expected = rows @ autograd_gradient(parameters - step * rows[taken].sum(dim=0), guide)
        np.testing.assert_allclose(lookahead.gains(np.arange(20)), expected, atol=1e-5)
        lookahead.take(np.array(more))
        taken += more


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_glister_favours_the_classes_that_the_training_rows_lack(optimizer):
    splits = make_splits(patterns(6000), patterns(10), 0.1, seed=0)
    common = (splits.train.labels > 0) | (np.arange(len(splits.train.rows)) % 10 == 0)
    data = DeviceData(
        replace(splits, train=Split(splits.train.examples, splits.train.rows[common])), torch.device("cpu")
    )
    training = Training.of(
        Recipe("cnn", {"optimizer": optimizer, "batch_size": 32}, Glister(check=False), 8, seed=0), data
    )
    shares = []
    for _ in range(4):
        training.train_until(training.trial.epoch + 1)
        shares.append(np.mean(data.train.labels[training.subset.selection.rows] == 0))
    assert np.mean(shares[1:]) > 1.4 * np.mean(data.train.labels == 0)  # a pool of two allows twice at most


def test_refresh_and_warm_start_follow_the_published_schedule():
    selector, learner = Glister(refresh=4, warm_start=0.5), replace(made_up_learner(100), total_epochs=24)
    sizes = [
        chosen and len(chosen.rows) for chosen in (selector.select(learner, epoch) for epoch in range(24))
    ]
    assert sizes == [100] * 2 + [0] * 10 + [10, None, None, None] * 3


def test_scores_name_the_rows_that_were_asked_for():
    data = pattern_data()
    training = Training.of(Recipe("cnn", {}, Full(), 1, seed=0), data)
    positions = np.random.default_rng(0).permutation(len(data.train))[:351]
    scores = training.device_model.score("train", positions)
    inputs, labels = next(data.train.batches(positions, len(positions)))
    np.testing.assert_array_equal(scores.labels, labels)
    np.testing.assert_allclose(scores.logits, training.model.eval()(inputs).detach(), atol=1e-5)
    np.testing.assert_allclose(scores.features, training.model[:-1](inputs).detach(), atol=1e-5)


def test_scoring_changes_neither_statistics_nor_modes():
    training = Training.of(Recipe("cnn", {"dropout": 0.5}, Full(), 1, seed=0), pattern_data())
    model = training.model
    next(module for module in model.modules() if isinstance(module, nn.BatchNorm2d)).eval()
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    modes = [module.training for module in model.modules()]
    first, second = (training.device_model.score("guide", np.arange(40)).logits for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert modes == [module.training for module in model.modules()]
    assert all(torch.equal(state[name], tensor) for name, tensor in model.state_dict().items())
    assert not any(module._forward_hooks for module in model.modules())


@pytest.mark.parametrize("size", [1, 4])
def test_gradient_products_equal_autograds(size):
    layer, candidates = layer_and_scores(20)
    groups = np.random.default_rng(0).permutation(20).reshape(-1, size)
    means = per_row_gradients(nn.utils.parameters_to_vector(layer.parameters()), candidates)[groups].mean(
        dim=1
    )
    np.testing.assert_allclose(gradient_products(candidates, groups), means @ means.T, atol=1e-5)


def test_matching_pursuit_weighs_a_gradient_by_its_copies_and_obeys_the_ridge():
    gradients = np.eye(3)[[0, 0, 0, 0, 1, 1, 2]]
    products = gradients @ gradients.T
    np.testing.assert_allclose(matching_pursuit(products, 5, 0), [4, 0, 0, 0, 2, 0, 1], atol=1e-6)
    np.testing.assert_allclose(matching_pursuit(products, 1, 1), [2, 0, 0, 0, 0, 0, 0])


@pytest.mark.parametrize("per", ["batch", "class"])
def test_gradmatch_points_closer_to_the_whole_gradient_than_random_rows(per):
    learner = made_up_learner(600, classes=CLASSES, width=WIDTH, batch_size=4)
    scores = learner.score("train", np.arange(600))
    errors = torch.from_numpy(scores.logits).softmax(dim=1).numpy() - np.eye(CLASSES)[scores.labels]
    gradients = (errors[:, :, None] * np.column_stack([scores.features, np.ones(600)])[:, None]).reshape(
        600, -1
    )

    def miss(total):
        whole = gradients.sum(axis=0)
        return np.linalg.norm(total / np.linalg.norm(total) - whole / np.linalg.norm(whole))

    chosen = GradMatch(per=per, pool="all").select(learner, 1)
    assert miss(chosen.weights @ gradients[chosen.rows]) < 0.5 * miss(gradients[:60].sum(axis=0))


def test_facility_location_equals_plain_greedy():
    points = np.random.default_rng(0).normal(size=(60, 5)).astype(np.float32)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    nearest, expected = np.full(60, distances.max()), []
    for _ in range(6):
        expected.append(np.minimum(distances, nearest).sum(axis=1).argmin())
        nearest = np.minimum(nearest, distances[expected[-1]])
    assert representatives(points, 6).tolist() == expected


def test_entropy_favours_both_tails_and_copes_with_certainty():
    margins = [0] * 2 + [5] * 7 + [1e4]  # three bins, the last at an entropy of 0
    chances = sampling_chances(np.array([[margin, 0] for margin in margins], np.float32), 0.5)
    expected = np.array([6 / 2] * 2 + [1 / 7] * 7 + [7 / 1])
    np.testing.assert_allclose(chances, expected / expected.sum())


def test_per_class_steers_each_band_of_a_regression_by_its_own_guide_rows():
    rng = np.random.default_rng(0)
    candidates, guide = (
        LastLayer(*(rng.normal(size=shape).astype(np.float32) for shape in ((200, 4), (200, 1), 200)))
        for _ in range(2)
    )

    def lowest_chosen(guide):
        rows = GlisterProblem(Glister(per_class=True), candidates, guide, 100, 16, seed=0)().rows
        return sorted(rows[candidates.labels[rows] < -0.5])

    high_errors = replace(guide, logits=guide.logits - 50 * (guide.labels[:, None] > 0.5).astype(np.float32))
    assert lowest_chosen(high_errors) == lowest_chosen(guide)
