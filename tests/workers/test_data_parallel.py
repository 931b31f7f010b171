"""The built-in loop on two ranks, against one process. It needs only torch, and uses any GPUs."""

import os
import pickle
import time
from dataclasses import replace

import cloudpickle
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from tests.synthetic import pattern_data, through_a_file
from tests.workers.second_rank import second_process
from tithe.errors import TitheError
from tithe.selectors.baselines import Full, Random
from tithe.selectors.glister import Glister
from tithe.selectors.gradmatch import GradMatch
from tithe.workers import trial as trial_module
from tithe.workers.hooks import Hooks
from tithe.workers.ranks import ALONE, Ranks
from tithe.workers.recipe import Recipe
from tithe.workers.rendezvous import Rendezvous
from tithe.workers.trainables import data_parallel, training
from tithe.workers.trial import Controls, TrialContext
from tithe.workers.tuning import FLOPS_A_THREAD

GPUS = torch.cuda.device_count()
HERE = __name__


def normalised(config, data):
    layers = [nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten()]
    layers += [nn.Linear(144, 8, bias=False), nn.BatchNorm1d(8, affine=False), nn.Dropout(config.get("p", 0))]
    model = nn.Sequential(*layers, nn.Linear(8, data.classes))
    model.unused = nn.Parameter(torch.ones(1))
    return model


def line_search(model, config):
    return torch.optim.LBFGS(model.parameters(), max_iter=2, line_search_fn="strong_wolfe")


def recipe_of(selector=None, epochs=2, hooks=None, **config):
    config = {"optimizer": "sgd", "lr": 0.02, "batch_size": 32} | config
    fields = {"precision": "float32", "hooks": hooks or Hooks()}
    return Recipe(f"{HERE}:normalised", config, selector or Full(), epochs, seed=0, **fields)


def work(recipe, ranks=ALONE, controls=None, checkpoint=None):
    """The trial's checkpoint, its measurements, and the name of what it raised."""
    torch.set_num_threads(1)
    if GPUS:
        torch.cuda.set_device(ranks.rank % GPUS)
    data = pattern_data("cuda" if GPUS else "cpu", rows=200)
    trial, raised = TrialContext(recipe, data, controls=controls, ranks=ranks), None
    if checkpoint:
        trial.load_state_dict(through_a_file(checkpoint))
    try:
        (data_parallel if ranks.rendezvous else training).run(recipe.config, trial)
    except Exception as error:
        raised = type(error).__name__
    return through_a_file(trial.state_dict(), weights_only=False), trial.measurements, raised


def work_by_value(arguments):
    """What fails to pickle in the pool's own thread would leave the first rank waiting."""
    return pickle.dumps(work(*pickle.loads(arguments)))


@pytest.fixture(scope="module")
def on_two_ranks():
    def run(recipe, controls=(None, None), checkpoint=None):
        rendezvous = Rendezvous("127.0.0.1")
        first, second = (Ranks(rank, 2, rendezvous.address, own_gpu=GPUS > 1) for rank in range(2))
        other = pool.submit(work_by_value, cloudpickle.dumps((recipe, second, controls[1], checkpoint)))
        return work(recipe, first, controls[0], checkpoint), pickle.loads(other.result())

    with second_process() as pool:
        yield run


def weights(result):
    assert result[2] is None
    return result[0]["objects"]["model"]


@pytest.mark.parametrize(
    "recipe",
    [
        recipe_of(batch_size=33, clip_norm=0.5),
        recipe_of(Glister(0.5)),
        recipe_of(GradMatch(0.5, per="class")),
        recipe_of(Random(0.2), 1, Hooks(optimizer=line_search)),
    ],
    ids=["an odd batch", "glister", "weighted rows", "a line search"],
)
def test_two_ranks_train_as_one_process_does_on_the_same_global_batch(on_two_ranks, recipe):
    alone, (first, second) = work(recipe), on_two_ranks(recipe)
    torch.testing.assert_close(weights(first), weights(alone), rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(weights(second), weights(first), rtol=0, atol=0)
    (expected,), (measured,) = alone[1], first[1]
    assert measured.metrics["loss"] == pytest.approx(expected.metrics["loss"], rel=1e-3)
    assert (measured.rows, measured.steps, second[1]) == (expected.rows, expected.steps, [])


def test_one_rank_on_this_devices_own_backend_trains_as_no_rank_does():
    """On a single GPU, this is all of NCCL that can be tried."""
    rendezvous = Rendezvous("127.0.0.1")
    joined = work(recipe_of(), Ranks(rendezvous=rendezvous.address, own_gpu=GPUS > 0))
    torch.testing.assert_close(weights(joined), weights(work(recipe_of())), rtol=1e-3, atol=1e-4)
    assert not torch.distributed.is_initialized()
    assert "RANK" not in os.environ


def test_ranks_that_continue_in_mid_epoch_equal_an_unbroken_run(on_two_ranks):
    recipe = replace(recipe_of(Random(0.8), p=0.3), augment=("flip", "crop"))
    paused, _ = on_two_ranks(recipe, [Controls(epochs=0.5)] * 2)
    continued, _ = on_two_ranks(recipe, checkpoint=paused[0])
    torch.testing.assert_close(weights(continued), weights(on_two_ranks(recipe)[0]), rtol=0, atol=0)


def test_all_ranks_stop_at_one_step_by_the_first_ones_clock(on_two_ranks, monkeypatch):
    saved, ticks = [], iter(range(10**6))
    clock = {"time": staticmethod(lambda: next(ticks)), "monotonic": time.monotonic}
    monkeypatch.setattr(trial_module, "time", type("Clock", (), clock))
    results = on_two_ranks(
        recipe_of(), [Controls(deadline=3, save_progress=saved.append), Controls(deadline=1)]
    )
    assert [(state["step"], raised) for state, _, raised in results] == [(3, "DeadlineError")] * 2
    assert [state["step"] for state in saved] == [3]


def test_all_ranks_diverge_together_and_can_then_train_again(on_two_ranks):
    results = on_two_ranks(recipe_of(lr=1e38))
    assert [raised for _, _, raised in results] == ["DivergedError"] * 2
    assert results[0][0]["epoch"] == results[1][0]["epoch"]
    assert weights(on_two_ranks(recipe_of(epochs=1))[0])


@given(st.integers(1, 6), st.integers(1, 12), st.integers(1, 4))
def test_the_ranks_shares_make_up_each_batch_and_each_epoch(size, batch, steps):
    ranks, rows = [Ranks(rank, size) for rank in range(size)], np.arange(batch * steps)
    shares = [each.share_of(rows) for each in ranks]
    assert {len(each) for each in shares} == {ranks[0].length_of_share(len(rows))}
    assert np.stack(shares).T.ravel()[: len(rows)].tolist() == rows.tolist()
    generators = [np.random.default_rng(0) for _ in ranks]
    if batch < size:
        with pytest.raises(TitheError, match="too small"):
            ranks[0].share_of_batches(rows, batch, generators[0])
        return
    parts = [each.share_of_batches(rows, batch, rng) for each, rng in zip(ranks, generators, strict=True)]
    batches = np.hstack([part.reshape(steps, length) for part, length in parts])
    assert np.sort(batches).ravel().tolist() == rows.tolist()
    assert len({rng.random() for rng in generators}) == size


def test_a_finalist_spreads_only_if_its_steps_are_large_and_keep_their_meaning(monkeypatch):
    def useful(one_node=True, **fields):
        recipe = replace(Recipe("cnn", {"batch_size": 32}, Full(), 1, seed=0), **fields)
        return data_parallel.useful_ranks(recipe, data, one_node)

    data, costs = pattern_data(rows=200, side=32), data_parallel.FLOPS_A_RANK
    monkeypatch.setitem(costs, "cpu", costs["cuda"])
    assert useful() == 1
    monkeypatch.setitem(costs, "cpu", (1, 0, 0))
    assert useful() == 32 // data_parallel.LEAST_ROWS_A_RANK
    assert useful(hooks=Hooks(loss=nn.functional.cross_entropy)) == 1
    probe = training.Training.of(Recipe("cnn", {"batch_size": 32}, Full(), 1, seed=0), data)
    a_parameter = probe.device_model.useful_threads * FLOPS_A_THREAD / probe.trial.facts["parameters"]
    monkeypatch.setitem(costs, "cpu", (0, a_parameter / 3.5, 0))
    assert (useful(), useful(one_node=False)) == (3, 1)
