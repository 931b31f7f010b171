from functools import partial

import numpy as np
import pytest
import torch

from tests.synthetic import pattern_data, same_weights
from tests.workers import replayed
from tithe.selectors.baselines import Full, Random
from tithe.selectors.glister import Glister
from tithe.workers.errors import DivergedError
from tithe.workers.packs import run_together
from tithe.workers.random_state import get_random_state
from tithe.workers.recipe import Recipe
from tithe.workers.replay_check import repeats_itself
from tithe.workers.trainables.training import Training
from tithe.workers.trial import Controls, TrialContext
from tithe.workers.tuning import set_tf32

SMALL = {"channels": 4, "hidden": 16, "batch_size": 8}
MEMBERS = [
    Recipe("cnn", SMALL | {"dropout": 0.3}, Full(), 2, seed=1, augment=("crop",)),
    Recipe("cnn", SMALL | {"optimizer": "muon", "batch_size": 4}, Glister(0.3, check=False), 3, seed=2),
    Recipe("mlp", {"lr": 1e12, "batch_size": 8}, Full(), 2, seed=3),
    Recipe("mlp", {"optimizer": "adamw", "hidden": 8, "batch_size": 8}, Random(0.5), 4, seed=4),
    Recipe(f"{replayed.__name__}:skipping", {"batch_size": 8}, Full(), 2, seed=5),
]


def check_packed_members(data):
    turns = []

    def member(recipe, between_steps=lambda: None):
        def step():
            turns.append(recipe.seed)
            between_steps()

        training = Training(recipe.config, TrialContext(recipe, data, controls=Controls(between_steps=step)))
        try:
            training.train_until(recipe.max_epochs)
        except DivergedError:
            return None
        return training.model

    packed = run_together([partial(member, each) for each in MEMBERS], data.device)
    assert np.count_nonzero(np.diff(turns)) > 3 * len(MEMBERS)
    assert [model is None for model in packed] == [False, False, True, False, False]
    assert all(
        model is None or same_weights(model, member(each))
        for each, model in zip(MEMBERS, packed, strict=True)
    )


def test_packed_members_equal_their_own_runs_beside_one_that_diverges():
    check_packed_members(pattern_data())


def test_each_member_keeps_its_own_precision_in_cudnn():
    def member(model, between_steps):
        set_tf32("auto", model, torch.device("cpu"))
        for _ in range(20):
            between_steps()
        return torch.backends.cudnn.allow_tf32

    members = [partial(member, model) for model in (torch.nn.Conv1d(1, 1, 1), torch.nn.Linear(1, 1))]
    assert run_together(members, torch.device("cpu")) == [True, False]


def test_a_member_that_raises_leaves_none_waiting():
    ended = []

    def member(steps, between_steps):
        for _ in range(steps):
            between_steps()
        ended.append(1 / (steps - 20))

    with pytest.raises(ZeroDivisionError):
        run_together([partial(member, steps) for steps in (50, 20, 70)], torch.device("cpu"))
    assert len(ended) == 2


@pytest.mark.parametrize("net", sorted({*replayed.STEADY, *replayed.CHANGING} - {"counting_in_a_tensor"}))
def test_a_model_repeats_itself_only_if_python_takes_no_part(net):
    data = pattern_data()
    model = getattr(replayed, net)({}, data.info)
    model.body[3].p = 0  # on a CPU, dropout draws from the host's generator
    untouched = getattr(replayed, net)({}, data.info)
    untouched.load_state_dict(model.state_dict())
    before = get_random_state(data.device)
    assert repeats_itself(model, next(data.train.batches(np.arange(8), 8))[0]) == (net in replayed.STEADY)
    assert same_weights(model, untouched)
    assert (model.steps, get_random_state(data.device)["python"]) == (0, before["python"])


def test_dropout_between_recurrent_layers_is_never_replayed(monkeypatch):
    monkeypatch.setattr("tithe.workers.replay_check._python_state", lambda *_: b"")  # as if drawn on a GPU
    nets = (torch.nn.LSTM(3, 4, 2, dropout=dropout) for dropout in (0, 0.5))
    assert [repeats_itself(net, torch.ones(5, 2, 3)) for net in nets] == [True, False]


class Hungry(torch.nn.Sequential):
    """Runs out of memory above so many rows: in the forward pass, or half-way through the backward one."""

    def __init__(self, config, data):
        super().__init__(torch.nn.Flatten(), torch.nn.Linear(192, 8), torch.nn.Linear(8, data.classes))
        self.fitting = config["fitting"]

    def forward(self, inputs):
        hidden = self[1](self[0](inputs))
        if len(inputs) > self.fitting:
            hidden.register_hook(self.run_out) if hidden.requires_grad else self.run_out()
        return self[2](hidden)

    def run_out(self, *_):
        raise torch.OutOfMemoryError


def hungry(fitting):
    config = {"fitting": fitting, "batch_size": 50, "clip_norm": 1.0}
    training = Training.of(
        Recipe(f"{__name__}:Hungry", config, Glister(0.5, check=False), 3, 0), pattern_data()
    )
    training.train_until(3)
    training.report()
    return training


def test_running_out_of_memory_accumulates_the_same_gradients():
    whole, parted = hungry(10**6), hungry(9)
    torch.testing.assert_close(parted.model.state_dict(), whole.model.state_dict())
    assert parted.trial.measurements[0].metrics == pytest.approx(
        whole.trial.measurements[0].metrics, rel=1e-4
    )


def test_running_out_of_memory_on_the_fewest_rows_raises():
    with pytest.raises(torch.OutOfMemoryError):
        hungry(1)
