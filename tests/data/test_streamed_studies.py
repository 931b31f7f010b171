"""Whole studies on streamed sources, and the bytes that their nodes take from an S3 server."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import tithe
from tests.bench import Bench, results
from tests.data.shards import (
    _small_limits,  # noqa: F401
    counting_relay,
    images,
    loaded,
    on_cpu,
    table,
    write_shards,
)
from tests.store.test_files import bucket, s3_url  # noqa: F401
from tests.workers.studies import study_of, succeeded
from tithe.data.device import SplitDataset
from tithe.data.streaming import splits
from tithe.data.streaming.shards import Shards
from tithe.selectors.base import LocalSolver
from tithe.selectors.baselines import Full, Random
from tithe.selectors.registry import SELECTORS
from tithe.settings import Home
from tithe.store.files import Files, s3
from tithe.workers import streamed_data
from tithe.workers.recipe import Recipe
from tithe.workers.runner import JobRunner
from tithe.workers.trainables.training import Training
from tithe.workers.trial import TrialContext
from tithe.workers.trial_sampler import TrialSampler

CONFIG = {"batch_size": 64, "hidden": 16}


@pytest.fixture
def data(tmp_path, home):
    return on_cpu(loaded(write_shards(tmp_path / "data", table()), home))


def forbid_shards(monkeypatch):
    monkeypatch.setattr(Shards, "blocks", lambda *_, **__: pytest.fail("a shard was read"))


def test_a_study_on_a_table_sorted_by_class_learns_it(engine, home, tmp_path):
    folder = write_shards(tmp_path / "data", table())
    bench = study_of(engine, home, "mlp", CONFIG, data=str(folder), subset={"fraction": 0.1})
    succeeded(bench)
    assert "streamed" in bench.splits.notes[0]
    fresh = table(500, seed=1)
    assert (tithe.load(bench.folder / "model").predict(fresh) == fresh.label).mean() > 0.93


@pytest.mark.parametrize("name", sorted(set(SELECTORS) - {"full", "entropy"}))
def test_a_selector_takes_its_share_of_all_the_rows_from_the_sample(data, monkeypatch, name):
    if name == "facility-location":
        pytest.importorskip("submodlib")
    forbid_shards(monkeypatch)
    training = Training.of(Recipe("mlp", CONFIG, SELECTORS[name](0.1), 2, seed=0), data)
    training.train_until(2)
    training.device_model.evaluate(data.validation)
    rows = training.subset.selection.rows
    assert (0.6 if name == "gradmatch" else 1) * (len(data.train) // 10) <= len(rows) <= len(data.train) // 10
    assert set(data.train.labels[rows]) == {0, 1, 2}


def test_a_subset_larger_than_the_sample_comes_from_all_the_rows(data):
    training = Training.of(Recipe("mlp", CONFIG, SELECTORS["glister"](0.5), 2, seed=0), data)
    training.train_until(2)
    assert len(set(training.subset.selection.rows)) == len(data.train) // 2 > data.train.sampled


def test_a_continued_training_equals_an_unbroken_one(data, monkeypatch):
    monkeypatch.setattr("tithe.data.device.BLOCK_VALUES", {"cpu": 1000})
    recipe = Recipe("mlp", CONFIG, Full(), 2, seed=0)
    unbroken, first = Training.of(recipe, data), Training.of(recipe, data)
    unbroken.train_until(2)
    first.train_until(0.6)
    (trial := TrialContext(recipe, data)).load_state_dict(first.trial.state_dict())
    (continued := Training(CONFIG, trial)).train_until(2)
    torch.testing.assert_close(continued.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_loop_of_the_users_reads_whole_windows(data, monkeypatch, workers):
    def sampler(selector):
        return TrialSampler(
            TrialContext(Recipe("mlp", {}, selector, 1, seed=0), data), rows, None, None, 64, None
        )

    rows, read, blocks = SplitDataset(data.train), [], Shards.blocks
    monkeypatch.setattr(Shards, "blocks", lambda *each, **named: read.append(1) or blocks(*each, **named))
    assert len(list(DataLoader(rows, 64, sampler=sampler(Random(0.1))))) == 4
    assert not read
    inputs = torch.cat(
        [each for each, _ in DataLoader(rows, 64, sampler=sampler(Full()), num_workers=workers)]
    )
    assert len(read) < 3 * 40
    assert torch.equal(inputs, next(data.train.batches(np.array(list(sampler(Full()))), len(rows)))[0])


def test_a_search_on_another_node_takes_a_fifth_of_the_bytes(engine, home, tmp_path, monkeypatch, request):
    url, store = map(request.getfixturevalue, ("s3_url", "bucket"))
    folder = write_shards(tmp_path / "data", images(2000, side=36), 4, 50)
    size = sum(path.stat().st_size for path in folder.iterdir())
    for path in folder.iterdir():
        Files(store).write(f"photos/{path.name}", path.read_bytes())
    monkeypatch.setattr(splits, "WINDOW_BYTES", size // 4)
    monkeypatch.setattr("tithe.data.streaming.scan.SIZED_GROUPS", 2)
    monkeypatch.setattr("tithe.workers.suspects.PICTURED", 1)  # each may need a row group of its own
    search = {
        "algorithm": "hyperband",
        "trials": 2,
        "min_epochs": 1,
        "max_epochs": 2,
        "eta": 2,
        "space": CONFIG | {"lr": {"low": 0.001, "high": 0.002}},
    }
    sections = {"model": "mlp", "search": search, "final": {"top": 1, "epochs": 1}}

    def taken():
        share = sum(sizes) / size
        sizes.clear()
        return share

    with counting_relay(int(url.rpartition(":")[2])) as (port, sizes), monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("TITHE_STORAGE", f"{store}/studies")
        s3.cache_clear()
        bench = Bench(engine, home, data=f"{store}/photos", **sections)
        shares, loop = {"scan": taken()}, bench.launch()
        node = Home(tmp_path / "node")
        worker = JobRunner(bench.spec, node, bench.files, bench.id, 0, bench.splits.fingerprint)
        while job := loop.next_job():
            loop.record(job, worker.run(job, LocalSolver()))
            name = "test" if job.action == "test" else job.phase
            shares[name] = shares.get(name, 0) + taken()
        loop.finish()
        s3.cache_clear()
        streamed_data._s3_of.cache_clear()
    assert 1 < shares["scan"] < 1.3
    assert 0.15 < shares["search"] < 0.25
    assert (shares["final"] < 2.5, shares["test"] < 1.1) == (True, True)  # two readings mix the classes
    assert not list(home.downloads.rglob("*.parquet"))
    on_disk = Bench(engine, home, data=str(folder), **sections)
    assert results(bench.store.all_trials(bench.id)) == results(on_disk.finish()[1])
