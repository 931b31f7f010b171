import numpy as np
import pytest
import torch
from torch.nn import functional

from tests.synthetic import pattern_data, same_weights, through_a_file
from tithe.errors import TitheError
from tithe.models.networks import HalvingMaxPool
from tithe.selectors.base import Selection
from tithe.selectors.baselines import Full, Random
from tithe.selectors.entropy import Entropy
from tithe.selectors.glister import Glister
from tithe.selectors.gradmatch import GradMatch
from tithe.workers.errors import DivergedError
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training
from tithe.workers.tuning import choose_layout, claim_device, step_flops

DARTS = {"channels": 4, "cells": 3, "drop_path": 0.3, "auxiliary": 0.4, "clip_norm": 1, "cutout": 0.5}


def trained(recipe, epochs, data=None):
    training = Training.of(recipe, data or pattern_data())
    training.train_until(epochs)
    return training


@pytest.mark.parametrize("model", ["cnn", "mlp", "nas-bench-201", "tests.user_models:Viewing"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize(("check", "least"), [(False, 0.8), (True, 0.7)])
def test_a_model_learns_from_glisters_subsets(model, optimizer, check, least):
    data, selector = pattern_data(), Glister(0.2, check=check)
    training = trained(
        Recipe(model, {"optimizer": optimizer, "batch_size": 16}, selector, 16, seed=0), 16, data
    )
    assert training.device_model.evaluate(data.validation).accuracy > least


@pytest.mark.parametrize(
    ("model", "config", "selector"),
    [
        ("cnn", {"optimizer": "sgd", "nesterov": True}, Glister(0.2)),
        ("cnn", {"optimizer": "adam"}, Glister(0.2, refresh=3)),
        ("cnn", {"optimizer": "muon", "weight_decay": 0.1, "warmup_share": 0.2}, Random(0.2)),
        ("mlp", {"optimizer": "adamw"}, GradMatch(0.2, refresh=3, per="class")),
        ("mlp", {"optimizer": "adadelta"}, Random(0.2, refresh="never")),
        ("mlp", {}, Entropy(0.2, proxy_epochs=1)),
        ("darts", DARTS, Glister(0.1)),
    ],
)
def test_a_trial_continued_from_a_checkpoint_equals_an_unbroken_one(model, config, selector):
    recipe = Recipe(model, config | {"batch_size": 16}, selector, 6, seed=1, augment=("crop", "flip"))
    stopped = trained(recipe, 4)
    continued = trained(recipe, 0)
    continued.trial.load_state_dict(through_a_file(stopped.trial.state_dict()))
    continued.train_until(6)
    assert same_weights(continued.model, trained(recipe, 6).model)
    assert not same_weights(continued.model, stopped.model)


def test_a_rows_weight_counts_as_copies_of_it():
    class Given:
        def __init__(self, rows, weights=None):
            self.selection = Selection(np.array(rows), weights and np.array(weights, np.float32))

        def select(self, learner, epoch):
            return self.selection

    def weights_after(selector):
        model = trained(Recipe("mlp", {"dropout": 0.0}, selector, 2, seed=0), 2).model
        return torch.nn.utils.parameters_to_vector(model.parameters())

    weighted = weights_after(Given([0, 1, 2], [30, 10, 10]))
    torch.testing.assert_close(weighted, weights_after(Given([0, 0, 0, 1, 2])))
    assert not torch.allclose(weighted, weights_after(Given([0, 1, 2])), atol=1e-4)


def test_training_never_reads_the_validation_or_test_rows():
    data, recipe = pattern_data(), Recipe("cnn", {}, Glister(0.2), 3, seed=0)
    data.validation = data.test = None
    assert same_weights(trained(recipe, 3, data).model, trained(recipe, 3).model)


@pytest.mark.parametrize("selector", [Full(), Glister(0.1)])
def test_divergence_is_an_error_that_says_so(selector):
    with pytest.raises(DivergedError, match="diverged"):
        trained(Recipe("mlp", {"lr": 1e30}, selector, 4, seed=0), 4)


def test_a_model_without_a_last_linear_layer_trains_on_random_subsets():
    model = "tests.user_models:without_linear"
    asked, fallen = (trained(Recipe(model, {}, each, 2, seed=0), 2) for each in (Random(), Glister()))
    assert (fallen.trial.facts["selector"], fallen.trial.rows) == ("random", asked.trial.rows)


def test_bfloat16_trains_too():
    data = pattern_data()
    training = trained(Recipe("mlp", {"hidden": 32}, Glister(0.5), 5, seed=0, precision="bfloat16"), 5, data)
    assert training.device_model.bfloat16
    assert training.device_model.evaluate(data.validation).accuracy > 0.8


def test_counting_a_compiled_models_work_leaves_it_compiled():
    ran = []

    def backend(graph, _inputs):
        return lambda *inputs: ran.append(True) or graph(*inputs)

    model, rows = torch.compile(torch.nn.Linear(4, 3), backend=backend), torch.ones(2, 4)
    assert step_flops(model, rows, 10) == 10 * 4 * 3 * 2
    model(rows)
    assert ran == [True]


@pytest.mark.parametrize(
    ("model", "least"),
    [
        (torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2 * (4 * 8 * 8 + 2 * 8 * 16)),
        (torch.nn.LSTM(8, 8, batch_first=True), 2 * 8 * 8 * 8),
    ],
    ids=["transformer", "lstm"],
)
def test_the_work_of_fused_layers_is_counted(model, least):
    assert least <= step_flops(model, torch.ones(2, 5, 8), 1) / 5 < 2 * least


@pytest.mark.parametrize("side", [4, 7])
def test_the_quick_pooling_equals_torchs(side):
    inputs = torch.randn(3, 2, side, side + 1)
    assert torch.equal(HalvingMaxPool()(inputs), functional.max_pool2d(inputs, 2))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_gpu_that_torch_cannot_use_fails_loudly():
    with pytest.raises(TitheError, match="cannot use"):
        claim_device(0.5)


class PoolsInItsForward(torch.nn.Conv2d):
    def forward(self, inputs):
        return torch.nn.functional.avg_pool2d(super().forward(inputs), 3, padding=1)


@pytest.mark.parametrize(
    ("build", "padded"),
    [
        (lambda: PoolsInItsForward(3, 4, 3), True),
        (lambda: torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.AvgPool2d(3, 1, (0, 1))), True),
        (lambda: torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.AvgPool2d(2)), False),
    ],
)
def test_padded_average_pooling_is_channels_last_on_a_cpu_alone(build, padded):
    on_cpu, elsewhere = (
        choose_layout(build().to(device), torch.zeros(2, 3, 8, 8, device=device))
        for device in ("cpu", "meta")
    )
    assert (on_cpu, elsewhere) == (
        torch.channels_last,
        torch.contiguous_format if padded else torch.channels_last,
    )
