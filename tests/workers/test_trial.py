"""The trial object, in a loop such as a user writes."""

import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.synthetic import pattern_data, through_a_file
from tithe.records.measurements import as_epochs
from tithe.selectors.baselines import Full
from tithe.workers.random_state import seed_globals
from tithe.workers.recipe import Recipe
from tithe.workers.trial import Controls, TrialContext

DATA = pattern_data(rows=100)


def begin(checkpoint=None, **controls):
    trial = TrialContext(Recipe("mlp", {}, Full(), 3, 0), DATA, controls=Controls(**controls))
    if checkpoint:
        trial.load_state_dict(through_a_file(checkpoint.state_dict()))
    return trial


def draws(trial, count):
    """Each step's place, and what it drew from the global generators."""
    found = []
    for epoch in trial.epochs():
        seed_globals(epoch)
        for batch in trial.batches(range(count), count, 1):
            found.append((epoch, batch, torch.rand(1).item(), np.random.normal(), random.random()))
    seed_globals(99)  # as validation does
    return found


@given(stops=st.lists(st.floats(0.01, 3).map(as_epochs), max_size=4), count=st.integers(1, 7))
def test_jobs_that_stop_anywhere_add_up_to_the_whole_run(stops, count):
    trial, found = None, []
    for stop in [*sorted(stops), 3]:
        found += draws(trial := begin(trial, epochs=stop), count)
        trial.report(loss=0)
        assert trial.measurements[-1].epochs == stop
        assert stop * count - 1e-4 <= len(found) < stop * count + 1
    assert found == draws(begin(), count)


@pytest.mark.parametrize(("step", "count"), [(1, 3), (2, 3), (5, 7), (1, 600)])
def test_rounded_epochs_stop_at_the_step_that_they_stand_for(step, count):
    assert len(draws(begin(epochs=as_epochs(1 + step / count)), count)) == count + step


def test_a_loop_that_takes_its_own_batches_does_whole_epochs():
    first = begin(epochs=1.5)
    assert (list(first.epochs()), list(begin(first).epochs())) == ([0, 1], [2])


def test_an_object_is_restored_as_it_is_registered():
    first, saved, restored = begin(), torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    first.checkpoint(step=saved)  # a name that the checkpoint has a use for too
    begin(first).checkpoint(step=restored)
    assert torch.equal(saved.weight, restored.weight)
