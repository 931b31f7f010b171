"""Needs a CUDA device, torch and NumPy, and nothing else of Tithe's dependencies."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Subset, TensorDataset

from benchmarks import gpu
from tests.synthetic import pattern_data, same_weights, through_a_file
from tests.workers import replayed
from tests.workers.test_packs import check_packed_members
from tithe.data.augment import Augmentation
from tithe.selectors.baselines import Full
from tithe.selectors.glister import Glister
from tithe.selectors.gradmatch import GradMatch
from tithe.workers.hooks import Hooks
from tithe.workers.recipe import Recipe
from tithe.workers.trainables import own_loop
from tithe.workers.trainables.darts_pt import DartsPt
from tithe.workers.trainables.training import Training
from tithe.workers.trial import Controls, TrialContext

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

OPTIMIZERS = ["sgd", "adam", "adamw", "adadelta", "muon"]


def trained(recipe, device, epochs):
    training = Training.of(recipe, pattern_data(device))
    training.train_until(epochs)
    return training


def glister_recipe(optimizer, **options):
    config = {"optimizer": optimizer, "batch_size": 16, "weight_decay": 1e-3}
    return Recipe("cnn", config, Glister(fraction=0.3), 4, seed=1, augment=("flip", "crop"), **options)


def test_batches_equal_the_cpus():
    def first_batch(device):
        augmentation = Augmentation(np.random.default_rng(0), ("flip", "crop"), cutout=0.5)
        return next(pattern_data(device).train.batches(np.arange(200), 200, augmentation))

    for on_gpu, on_cpu in zip(first_batch("cuda"), first_batch("cpu"), strict=True):
        torch.testing.assert_close(on_gpu.cpu(), on_cpu)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_training_follows_the_cpus(optimizer):
    recipe = Recipe("cnn", {"optimizer": optimizer, "dropout": 0.0}, Full(), 2, seed=1, precision="float32")
    on_gpu, on_cpu, untrained = (
        torch.nn.utils.parameters_to_vector(
            [p.contiguous() for p in trained(recipe, *run).model.parameters()]
        ).cpu()
        for run in [("cuda", 2), ("cpu", 2), ("cpu", 0)]
    )
    assert (on_gpu - on_cpu).norm() < 0.02 * (on_cpu - untrained).norm()


@pytest.mark.parametrize(("trainable", "name"), gpu.NETWORKS)
def test_gradients_equal_the_cpus(trainable, name):
    assert gpu.gradient_error(trainable, name) < gpu.TOLERANCE


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_graph_equals_eager_steps(optimizer, precision):
    recipe = glister_recipe(optimizer, precision=precision)
    graphed, eager = trained(recipe, "cuda", 4), trained(replace(recipe, cuda_graph=False), "cuda", 4)
    assert (graphed._graph.replays, eager._graph) == (True, None)
    assert same_weights(graphed.model, eager.model)


@pytest.mark.parametrize("net", [*replayed.STEADY, *replayed.CHANGING])
def test_a_users_model_is_replayed_only_if_that_changes_nothing(net):
    recipe = Recipe(f"{replayed.__name__}:{net}", {"batch_size": 16}, Full(), 2, seed=1)
    graphed, eager = trained(recipe, "cuda", 2), trained(replace(recipe, cuda_graph=False), "cuda", 2)
    assert graphed._graph.replays == (net in replayed.STEADY)
    assert same_weights(graphed.model, eager.model)


def test_a_step_that_cannot_be_recorded_runs_on_without_a_graph(monkeypatch):
    monkeypatch.setattr("tithe.workers.trainables.training.repeats_itself", lambda *_: True)
    recipe = Recipe(f"{replayed.__name__}:branching", {"batch_size": 16}, Full(), 2, seed=1)
    failed, eager = trained(recipe, "cuda", 2), trained(replace(recipe, cuda_graph=False), "cuda", 2)
    assert not failed._graph.replays
    assert same_weights(failed.model, eager.model)
    assert trained(glister_recipe("sgd"), "cuda", 2)._graph.replays


def test_packed_members_equal_their_own_runs():
    check_packed_members(pattern_data("cuda"))


def test_a_batch_too_large_for_the_gpu_is_accumulated():
    config = {"layers": 1, "hidden": 16_384, "batch_size": 32_768, "dropout": 0.0}
    data, recipe = pattern_data("cuda", 50_000), Recipe("mlp", config, Full(), 2, 1, precision="float32")
    whole, limited = Training.of(recipe, data), Training.of(recipe, data)
    whole.train_until(2)
    weights = whole.model[1].weight.detach().cpu()
    del whole
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.mem_get_info()[1])
    try:
        limited.train_until(2)
        limited.report()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert limited._rows_at_once.rows < 32_768
    torch.testing.assert_close(limited.model[1].weight.cpu(), weights, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("stop", [2, 1.4])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_continued_run_equals_an_unbroken_one(optimizer, stop):
    recipe = glister_recipe(optimizer)
    continued = trained(recipe, "cuda", 0)
    continued.trial.load_state_dict(through_a_file(trained(recipe, "cuda", stop).trial.state_dict()))
    continued.train_until(4)
    assert same_weights(continued.model, trained(recipe, "cuda", 4).model)


@pytest.mark.parametrize("cuda_graph", [True, False])
def test_an_epoch_waits_for_the_device_once(cuda_graph):
    training = trained(
        Recipe("cnn", {"batch_size": 8}, Full(), 2, 0, augment=("crop",), cuda_graph=cuda_graph), "cuda", 1
    )
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchronizing") as waits:
            training.train_until(2)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(waits) == 1


def test_a_reused_worker_gives_its_memory_back():
    def reserved_after(trials):
        for _ in range(trials):
            trained(glister_recipe("adam"), "cuda", 2)
        return torch.cuda.memory_reserved()

    settled = reserved_after(5)
    assert reserved_after(20) <= 1.2 * settled


def test_a_graph_equals_eager_steps_with_the_darts_recipe_and_weighted_rows():
    config = {"channels": 8, "cells": 3, "drop_path": 0.3, "auxiliary": 0.4, "clip_norm": 1, "cutout": 0.5}
    recipe = Recipe("darts", config | {"batch_size": 16}, GradMatch(0.3), 3, seed=1)
    graphed, eager = trained(recipe, "cuda", 3), trained(replace(recipe, cuda_graph=False), "cuda", 3)
    assert same_weights(graphed.model, eager.model)


@pytest.mark.parametrize(
    ("space", "order", "precision"),
    [
        ("nas-bench-201", "first", "float32"),
        ("nas-bench-201", "second", "bfloat16"),
        ("s4", "first", "bfloat16"),
    ],
)
def test_a_graphed_and_interrupted_search_equals_an_eager_unbroken_one(space, order, precision):
    def begin(cuda_graph):
        method = {"channels": 8, "cells": 3, "tune_epochs": 1, "batch_size": 16, "order": order}
        recipe = Recipe(space, method, Glister(0.2), 2, seed=1, precision=precision, cuda_graph=cuda_graph)
        return DartsPt.of(recipe, pattern_data("cuda"))

    stopped, graphed, eager = begin(True), begin(True), begin(False)
    for _ in range(4):
        stopped.advance()
    graphed.trial.load_state_dict(through_a_file(stopped.trial.state_dict()))
    for run in (graphed, eager):
        while not run.finished:
            run.advance()
    assert graphed.projection.decisions == eager.projection.decisions
    assert same_weights(graphed.model, eager.model)


def test_a_loop_of_the_users_continues_from_its_checkpoint_with_glisters_subsets():
    def train(config, trial):
        rows = TensorDataset(inputs := torch.randn(400, 4), (inputs[:, 0] > 0).long())
        model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2), nn.Linear(8, 2)).to(trial.device)
        trial.checkpoint(model=model, optimizer=(optimizer := torch.optim.Adam(model.parameters(), 0.05)))
        loader = DataLoader(rows, 10, sampler=trial.sampler(rows, model, Subset(rows, range(50))))
        for _ in trial.epochs():
            for batch, labels in loader:
                optimizer.zero_grad()
                (loss := cross_entropy(model(batch.to(trial.device)), labels.to(trial.device))).backward()
                optimizer.step()
            trial.report(loss=loss)

    def job(epochs, checkpoint=None):
        recipe = Recipe("", {}, Glister(check=False), 4, seed=0, hooks=Hooks(train=train))
        trial = TrialContext(recipe, torch.device("cuda"), controls=Controls(epochs))
        if checkpoint:
            trial.load_state_dict(checkpoint)
        own_loop.run({}, trial)
        return trial

    torch.save(job(2).state_dict(), file := io.BytesIO())
    continued = job(4, torch.load(io.BytesIO(file.getvalue()), map_location="cpu", weights_only=False))
    assert (continued.facts["selector"], continued.measurements[-1].metrics) == (
        "glister",
        job(4).measurements[-1].metrics,
    )
