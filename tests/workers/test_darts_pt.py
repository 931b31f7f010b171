from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import nn
from torch.func import functional_call
from torch.nn import functional
from torch.profiler import profile

from tests.data_files import splits_of
from tests.synthetic import pattern_data, same_weights, through_a_file
from tithe.data.dataset import DataInfo
from tithe.data.device import DeviceData
from tithe.models import notation
from tithe.models.cell_spaces import BENCH_EDGES, CELL_SPACES, DARTS_EDGES
from tithe.models.supernet import Supernet
from tithe.selectors.baselines import Random
from tithe.selectors.glister import Glister
from tithe.workers.hooks import Hooks
from tithe.workers.recipe import Recipe
from tithe.workers.scoring import Scoring
from tithe.workers.trainables import alpha
from tithe.workers.trainables.darts_pt import DartsPt
from tithe.workers.trainables.projection import Projection, largest_alpha, project_round, projected

INFO = DataInfo((3, 8, 8), 4, (0,) * 3, (1,) * 3)

SCORING = Scoring(DataInfo((3, 8, 8), 4), Hooks())


def search(space="nas-bench-201", epochs=2, data=None, selector=None, seed=0, **method):
    sizes = {"channels": 4, "cells": 1 if space == "nas-bench-201" else 3, "tune_epochs": 1, "batch_size": 20}
    recipe = Recipe(space, sizes | method, selector or Glister(0.1), epochs, seed, augment=("crop",))
    return DartsPt.of(recipe, data or pattern_data())


def rounds_to_project(model, measure):
    rounds = 0
    while not Projection(model).finished:
        list(project_round(model, measure, np.random.default_rng(0)))
        rounds += 1
    return rounds


def finished(run):
    while not run.finished:
        run.advance()
    return run


@pytest.mark.parametrize("planted", ["skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3"])
@pytest.mark.parametrize("criterion", ["accuracy", "loss"])
def test_projection_finds_a_planted_operation_that_alpha_does_not_favour(planted, criterion):
    """The network is trained with one way through its cells. Untrained rivals then get more of alpha."""
    run = search(epochs=12, selector=Random(0.5), channels=8, lr=0.1, tune_epochs=0, criterion=criterion)
    model, edge = run.model, BENCH_EDGES[3]
    model.remaining = dict.fromkeys(BENCH_EDGES, ("none",)) | {edge: (planted,)}
    for _ in range(12):
        run.advance()
    model.remaining[edge] = model.space.operations[edge]
    favour = {planted: 0.4, "none": 0.54}
    model.alpha.data[3] = torch.tensor([favour.get(name, 0.02) for name in model.remaining[edge]]).log()
    assert dict(largest_alpha(model))[edge] == "none"
    run.advance()
    assert dict(projected(model))[edge] == planted


@pytest.mark.slow
def test_on_s4_with_real_images_no_noise_edge_is_kept(tmp_path):
    data = DeviceData(splits_of("digits", tmp_path, validation=0.4), torch.device("cpu"))
    run = search("s4", 20, data, Glister(0.25), batch_size=43, tune_epochs=0, alpha_lr=0.03)
    assert "noise" not in finished(run).architecture


def test_leaving_one_noise_edge_out_leaves_the_other_edges_noise_alone():
    run = search("s4")
    run.model.alpha.data[0] = torch.tensor([-50.0, 0.0])
    before = run.device_model.evaluate(run.device_model.data.guide)
    with run.model.without(DARTS_EDGES[0], "noise"):
        assert run.device_model.evaluate(run.device_model.data.guide).loss == pytest.approx(
            before.loss, abs=1e-6
        )


def test_topology_drops_the_edges_that_are_missed_least_and_a_surviving_none_stays_none():
    model = Supernet(CELL_SPACES["s3"], 2, 3, INFO)
    worth = {(edge, "sep_conv_3x3"): edge.source + 1 for edge in DARTS_EDGES if edge.target > 2}
    rounds = rounds_to_project(model, lambda: -sum(worth.get(gone, 0) for gone in model._removed))
    pairs = "[('none', 0), ('none', 1), " + ", ".join(
        f"('sep_conv_3x3', {source})" for source in (1, 2, 2, 3, 3, 4)
    )
    assert notation.write("darts", projected(model)).count(pairs) == 2
    assert (rounds, rounds_to_project(Supernet(CELL_SPACES["nas-bench-201"], 2, 1, INFO), lambda: 0)) == (
        17,
        6,
    )


def test_largest_alpha_keeps_a_darts_nodes_two_strongest_edges_and_never_none():
    model = Supernet(CELL_SPACES["s3"], 2, 3, INFO)
    model.alpha.data = torch.tensor([[9.0, edge.source, 0.5] for edge in DARTS_EDGES])
    kept = {edge.source: name for edge, name in largest_alpha(model) if edge[::2] == ("reduce", 5)}
    assert kept == {3: "skip_connect", 4: "skip_connect"}
    assert "none" not in dict(largest_alpha(model)).values()


@pytest.mark.parametrize(("projection", "rows"), [("subset", 256), ("all", 500)])
def test_a_decisions_candidates_see_the_same_guide_rows_and_leave_the_model_alone(projection, rows):
    data = pattern_data(rows=5000)
    data.validation = data.test = None
    run, seen = search(epochs=1, data=data, selector=Glister(0.01), projection=projection), []
    run.advance()
    before = through_a_file(run.model.state_dict())
    with run.model.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
        run.advance()
    candidates = torch.cat(seen).chunk(5)
    assert all(len(inputs) == rows and torch.equal(inputs, candidates[0]) for inputs in candidates)
    assert all(torch.equal(before[name], tensor) for name, tensor in run.model.state_dict().items())
    run.advance()
    assert len(run.subset.selection.rows) == (4000 if projection == "all" else 40)


@pytest.mark.parametrize(
    ("space", "stops", "method"),
    [
        ("nas-bench-201", [1, 2, 3, 4, 8], {}),
        ("nas-bench-201", [1, 4], {"order": "second"}),
        ("nas-bench-201", [1], {"discretise": "largest-alpha"}),
        pytest.param("s4", [1, 9, 31], {}, marks=pytest.mark.slow),
    ],
)
def test_a_search_continued_in_either_phase_equals_an_unbroken_one(space, stops, method):
    def begin():
        return search(space, data=pattern_data(rows=200), **method)

    run = begin()
    for moment in range(max(stops) + 1):
        if moment in stops:
            state, run = through_a_file(run.trial.state_dict()), begin()
            run.trial.load_state_dict(state)
        run.advance()
    unbroken = finished(begin())
    assert (finished(run).architecture, run.projection.decisions) == (
        unbroken.architecture,
        unbroken.projection.decisions,
    )
    assert same_weights(run.model, unbroken.model)


def test_the_alpha_step_computes_no_weight_gradient():
    model, batch = (
        Supernet(CELL_SPACES["nas-bench-201"], 4, 1, INFO),
        (torch.randn(4, 3, 8, 8), torch.arange(4)),
    )
    with profile(record_shapes=True) as trace:
        assert alpha.first_order(model, batch, nullcontext, SCORING).any()
    wanted = [
        event.concrete_inputs[-1] for event in trace.events() if event.name == "aten::convolution_backward"
    ]
    assert {tuple(mask) for mask in wanted} == {(True, False, False)}


def test_the_second_order_gradient_equals_differentiating_through_the_step(monkeypatch):
    monkeypatch.setattr(alpha, "PROBE_DISTANCE", 1e-7)
    torch.manual_seed(0)
    model = Supernet(CELL_SPACES["nas-bench-201"], 4, 1, INFO).double()
    train, guide = ((torch.randn(8, 3, 8, 8, dtype=torch.double), torch.randint(4, (8,))) for _ in range(2))
    weights = dict(model.network.named_parameters(prefix="network"))
    optimizer = torch.optim.SGD(weights.values(), lr=0.1, momentum=0.9, weight_decay=0.01)
    functional.cross_entropy(model(train[0]), train[1]).backward()
    optimizer.step()

    gradients = torch.autograd.grad(
        functional.cross_entropy(model(train[0]), train[1]), list(weights.values()), create_graph=True
    )
    stepped = {
        name: weight - 0.1 * (0.9 * optimizer.state[weight]["momentum_buffer"] + gradient + 0.01 * weight)
        for (name, weight), gradient in zip(weights.items(), gradients, strict=True)
    }
    (exact,) = torch.autograd.grad(
        functional.cross_entropy(functional_call(model, stepped, guide[0]), guide[1]), model.alpha
    )
    torch.testing.assert_close(
        alpha.second_order(model, guide, train, optimizer, SCORING), exact, atol=1e-6, rtol=1e-4
    )
    assert not torch.allclose(alpha.first_order(model, guide, nullcontext, SCORING), exact, atol=1e-4)


def test_alpha_learns_from_guide_rows_and_the_weights_do_not():
    def after_one_step(guide_seed):
        run, batch = search(alpha_lr=1e-9), next(pattern_data().train.batches(np.arange(20), 20))
        torch.manual_seed(guide_seed)
        run.step(torch.randn(20, 3, 8, 8), torch.randint(4, (20,)), *batch)
        return run.model.alpha.grad, nn.utils.parameters_to_vector(
            map(torch.Tensor.contiguous, run.model.network.parameters())
        )

    (first_alpha, first_weights), (second_alpha, second_weights) = after_one_step(0), after_one_step(1)
    assert not torch.allclose(first_alpha, second_alpha)
    torch.testing.assert_close(first_weights, second_weights)
