import threading

import pytest
import torch

from tests.bench import Bench, results
from tithe.records.trials import Failure, Outcome
from tithe.reports.insights import insights
from tithe.selectors.base import LocalSolver

SEARCH = {"algorithm": "hyperband", "trials": 12, "min_epochs": 1, "max_epochs": 1}


def run(bench, room=8, packed_seconds=1.0, kills=0):
    """Every job is timed at a second alone, and at `packed_seconds` for a whole pack."""
    loop, sizes = bench.launch(), []
    while jobs := loop.next_jobs():
        assert not loop.next_jobs()  # a pack takes the one slot
        sizes.append(len(jobs))
        outcomes = bench._worker.run_all(jobs, LocalSolver())
        if len(jobs) > 1 and (kills := kills - 1) >= 0:
            outcomes = [Outcome.failed(Failure.DIED, "")] * len(jobs)
        for job, outcome in zip(jobs, outcomes, strict=True):
            steps = outcome.measurements[-1].steps if outcome.measurements else 0
            seconds = steps * (packed_seconds if len(jobs) > 1 else 1)
            loop.record(job, outcome.updated(pack_room=room, seconds=seconds))
    loop.finish()
    return sizes, bench.store.all_trials(bench.id)


@pytest.fixture
def study(engine, home):
    space = {"lr": {"low": 0.01, "high": 0.1}, "hidden": 8}
    return lambda **more: Bench(engine, home, search=SEARCH | {"space": space}, final={"top": 0}, **more)


def test_a_study_packs_after_timing_two_trials_alone_and_gets_the_same_results(study):
    (sizes, packed), (singles, alone) = run(study()), run(study(), room=None)
    assert (sizes, singles) == ([1, 1, 3, 3, 3, 1], [1] * 12)
    assert results(packed) == results(alone)
    assert [trial.pack for trial in packed[1:4]] == [1, 3, 3]


def test_a_pack_counts_as_one_worker_in_the_insights(study):
    trials = run(bench := study())[1]
    pack = [trial.updated(started_at=trials[2].started_at, seconds=60) for trial in trials[2:5]]
    spent = insights(bench.store.get(bench.id), pack, with_importance=False).time
    assert spent.workers == 1
    assert spent.training + spent.selection + spent.validation + spent.other == pytest.approx(60)


def test_packs_end_when_they_gain_nothing_and_keep_to_the_memory(study):
    assert run(study(), room=2, packed_seconds=2)[0] == [1, 1, 2, *[1] * 8]


def test_the_members_of_a_pack_that_died_run_alone(study):
    sizes, trials = run(study(), kills=1)
    assert sizes[:7] == [1, 1, 3, 1, 1, 1, 3]
    assert all(trial.succeeded for trial in trials)


def test_trials_with_a_time_limit_are_not_packed(study):
    assert set(run(study(limits={"trial_time": 600}))[0]) == {1}


class Crowded(torch.nn.Sequential):
    """Beside other trials, it has the memory for small batches only."""

    def __init__(self, config, data):
        super().__init__(torch.nn.Flatten(), torch.nn.BatchNorm1d(64), torch.nn.Linear(64, data.classes))

    def forward(self, inputs):
        if threading.current_thread() is not threading.main_thread() and len(inputs) > 40:
            raise torch.OutOfMemoryError
        return super().forward(inputs)


def test_a_member_that_runs_out_of_memory_ends_as_it_would_alone(engine, home):
    search = SEARCH | {"trials": 8, "space": {"lr": {"low": 0.01, "high": 0.1}, "batch_size": 64}}
    (sizes, packed), (_, alone) = (
        run(Bench(engine, home, model=f"{__name__}:Crowded", search=search, final={"top": 0}), room)
        for room in (8, None)
    )
    assert max(sizes) == 2
    assert results(packed) == results(alone)
    assert {(trial.succeeded, trial.pack) for trial in packed} == {(True, 1)}
