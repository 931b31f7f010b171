"""Jobs as the driver gives them: fractions of epochs, deadlines, and measuring or testing what is left."""

import io
import time
from dataclasses import replace
from itertools import pairwise

import pytest
import safetensors.torch
import torch

from tests.bench import Bench
from tithe.records.jobs import CHECKPOINTS, Job
from tithe.records.trials import Failure, TrialState
from tithe.store.files import STAGED
from tithe.workers.optimizers import ScheduledOptimizer

CONFIG = {"channels": 4, "hidden": 16, "dropout": 0.3, "batch_size": 50}
SEARCH = {"min_epochs": 0.01, "max_epochs": 4.5}
CELLS = {"algorithm": "darts-pt", "epochs": 1, "channels": 2, "tune_epochs": 1}


def job_of(epochs, max_epochs, phase="search", **fields):
    return Job(0, phase, 0, CONFIG, "random", epochs, max_epochs, **fields)


def work(bench, job):
    outcome = bench.work(job)
    assert outcome.state is TrialState.SUCCEEDED, outcome.error
    return outcome.measurements[-1]


def checkpoint(bench, name):
    return torch.load(io.BytesIO(bench.files.read(name)))


def weights(bench, name):
    return checkpoint(bench, name)["objects"]["model"]


def assert_same(first, second):
    torch.testing.assert_close(dict(first), dict(second), rtol=0, atol=0)


@pytest.fixture
def rates(monkeypatch):
    """The schedule's progress at each step that is taken."""
    seen, set_progress = [], ScheduledOptimizer.set_progress
    monkeypatch.setattr(
        ScheduledOptimizer, "set_progress", lambda self, at: seen.append(at) or set_progress(self, at)
    )
    return seen


@pytest.mark.parametrize(
    ("subset", "search"),
    [
        ({"fraction": 0.3}, SEARCH),
        ({"selector": "gradmatch", "fraction": 0.3, "refresh": 2}, SEARCH),
        ({"fraction": 0.3, "warm_start": 0.5}, SEARCH),
        ({"fraction": 0.3, "warm_start": 0.5}, SEARCH | {"min_epochs": 2.4}),
    ],
    ids=["glister", "weights and refresh", "a rung in the warm start", "skipped epochs"],
)
def test_fractions_of_epochs_add_up_to_an_unbroken_run(engine, home, subset, search):
    bench = Bench(
        engine,
        home,
        model="cnn",
        subset=subset,
        search=search,
        data={"source": "digits", "augment": ["crop"]},
    )
    whole = work(bench, job := job_of(4.5, 4.5))
    expected = weights(bench, job.save_to)
    bench.files.delete_folder(CHECKPOINTS)
    stops = [0, 0.01, 0.02, 0.5, 1.5, 2.4, 2.99, 3.3, 4.5]
    parts = [work(bench, job_of(end, 4.5, start_epoch=start)) for start, end in pairwise(stops)]
    assert [part.epochs for part in parts] == stops[1:]
    assert (parts[0].steps, parts[0].rows) == (1, 50)
    assert (sum(part.steps for part in parts), parts[-1].metrics) == (whole.steps, whole.metrics)
    assert_same(weights(bench, job.save_to), expected)


def test_a_short_run_has_a_whole_schedule(engine, home, rates):
    bench = Bench(engine, home, model="cnn", subset={"selector": "full"}, search=SEARCH)
    result = work(bench, job_of(0.5, 0.5))
    assert result.rows == pytest.approx(len(bench.splits.train.rows) / 2, abs=75)
    assert (rates[0], len(rates)) == (0, result.steps)
    assert 1 - 1.5 / len(rates) < rates[-1] < 1


def test_a_finalist_that_the_deadline_stops_is_measured_and_exported_as_it_stands(
    engine, home, rates, monkeypatch
):
    bench, job = Bench(engine, home, model="cnn"), job_of(3, 3, "final")
    steps, now = -(-(len(bench.splits.train.rows) + len(bench.splits.guide.rows)) // 50), time.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now + len(rates))
        stopped = bench.work(replace(job, deadline=now + steps + 4.5))
    assert (stopped.state, stopped.measurements) == (TrialState.CANCELLED, [])
    assert bench.files.names(CHECKPOINTS) == [job.progress]

    measured = work(bench, replace(job, action="measure"))
    assert measured.epochs == round(1 + 5 / steps, 6)
    tested = work(bench, replace(job, action="test", start_epoch=measured.epochs, epochs=measured.epochs))
    assert (measured.steps, tested.steps, len(rates)) == (0, 0, steps + 5)
    assert tested.metrics != measured.metrics
    exported = safetensors.torch.load(bench.files.read(f"{STAGED}/weights.safetensors"))
    assert_same(exported, weights(bench, job.progress))
    assert work(bench, job).steps == 2 * steps - 5


def test_a_job_that_had_no_time_leaves_nothing_to_measure(engine, home):
    bench = Bench(engine, home, model="cnn")
    assert bench.work(job_of(1, 1, deadline=1)).state is TrialState.CANCELLED
    assert bench.work(job_of(1, 1, time_limit=1e-9)).failure is Failure.TIMEOUT
    assert not bench.files.names(CHECKPOINTS)


@pytest.mark.parametrize("objective", ["balanced-accuracy", "tests.user_models:mistakes"])
def test_a_measurement_has_every_metric(engine, home, objective):
    direction = {"direction": "min"} if ":" in objective else {}
    result = work(Bench(engine, home, model="cnn", objective=objective, **direction), job_of(1, 1))
    assert set(result.metrics) == {"accuracy", "balanced-accuracy", "macro-f1", "loss", objective}


def test_a_checkpoint_of_release_0_4_is_continued(engine, home):
    bench, first, second = Bench(engine, home, model="cnn"), job_of(1, 2), job_of(2, 2, start_epoch=1)
    work(bench, first)
    expected = work(bench, second)
    objects = checkpoint(bench, first.save_to)["objects"]
    torch.save(
        {"epoch": 1, **{key: objects[key] for key in ("subset", "model", "optimizer")}}, file := io.BytesIO()
    )
    bench.files.delete_folder(CHECKPOINTS)
    bench.files.write(first.save_to, file.getvalue())
    assert replace(work(bench, second), seconds=0) == replace(expected, seconds=0)


def test_a_searchs_checkpoint_of_release_0_4_is_read(engine, home):
    bench, job = Bench(engine, home, model=None, search=CELLS), job_of(1, 1)
    expected = bench.work(job)
    saved = checkpoint(bench, job.save_to)
    flat = {"epoch": saved["epoch"], **saved["objects"].pop("projection"), **saved["objects"]}
    torch.save(flat, file := io.BytesIO())
    bench.files.write(job.save_to, file.getvalue())
    found = bench.work(job)
    assert (found.decisions, found.metrics) == (expected.decisions, expected.metrics)
    assert [(each.epochs, each.steps) for each in found.measurements] == [(1, 0)]
