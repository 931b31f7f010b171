"""Streamed sources: their rows, splits and order, and what is said of faulty shards."""

import os
import shutil
import threading
from collections import Counter
from itertools import islice

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.shards import (
    WINDOW_BYTES,
    _small_limits,  # noqa: F401
    cached,
    images,
    loaded,
    on_cpu,
    table,
    write_shards,
)
from tests.data_files import encoded
from tithe.data.streaming import shards as shards_module
from tithe.data.streaming import splits as splits_module
from tithe.data.streaming.shards import Shards
from tithe.errors import TitheError
from tithe.seeding import stream
from tithe.settings import Home

SHARD = "train-00005-of-00008.parquet"


@pytest.fixture
def reads(monkeypatch):
    """How often each row group has been read."""
    counts, blocks = Counter(), Shards.blocks

    def counted(self, group, *arguments, **options):
        counts.update([group])
        return blocks(self, group, *arguments, **options)

    monkeypatch.setattr(Shards, "blocks", counted)
    return counts


def epoch(split, batch_size=50, seed=0):
    positions = split.shuffled(np.arange(len(split)), stream(seed))
    return positions, split.batches(positions, batch_size)


@pytest.fixture
def _small_blocks(monkeypatch):
    monkeypatch.setattr("tithe.data.device.BLOCK_VALUES", {"cpu": 1})


def dated(frame):
    days = pd.date_range("2020-01-01", periods=len(frame), freq="6h")
    return frame.assign(day=days, shop=np.arange(len(frame)) % 311)


SOURCES = {
    "table": (table, {}),
    "regression": (lambda: table().drop(columns="label"), {"label": "b"}),
    "groups": (lambda: dated(table()), {"group": "shop", "ignore": "day"}),
    "times": (lambda: dated(table().sample(frac=1, random_state=0)), {"time": "day"}),
    "split column": (lambda: table().assign(split=np.resize(["train", "train", "test", "val"], 4000)), {}),
    "copies": (lambda: pd.concat([table(3000), table(3000)[::3]]), {}),
    "images": (images, {}),
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_streamed_source_has_the_rows_and_splits_of_a_cached_one(tmp_path, home, name):
    make, keys = SOURCES[name]
    folder = write_shards(tmp_path / "data", make())
    found, whole = loaded(folder, home, **keys), cached(folder, home, **keys)
    assert (found.fingerprint[:3], whole.fingerprint[:2]) == ("2:s", "2:")
    assert found.info.class_names == whole.info.class_names
    for part in ("train", "guide", "test"):
        assert sorted(getattr(found, part).rows) == getattr(whole, part).rows.tolist()
    assert set(found.validation.rows) <= set(whole.validation.rows)
    assert len(found.validation.rows) > 0.1 * len(whole.validation.rows)
    rows = stream("rows").permutation(len(whole.train.examples.labels))
    np.testing.assert_array_equal(found.train.examples.inputs[rows], whole.train.examples.inputs[rows])
    np.testing.assert_array_equal(found.train.examples.labels, whole.train.examples.labels)


@pytest.mark.parametrize(("decimals", "left_out"), [(5, 200), (1, 0)])
def test_training_gives_up_copies_of_test_rows_and_keeps_chance_repeats(tmp_path, home, decimals, left_out):
    frame = table().round(decimals)
    write_shards(folder := write_shards(tmp_path / "data", frame), frame[::20], 1, split="test")
    notes = [note for note in loaded(folder, home).notes if "copies" in note]
    assert notes == [f"{left_out} rows are left out: they are copies of held-out rows"] * bool(left_out)


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("kept_gb", ["0", "0.00002", "1"])
def test_any_positions_give_their_own_rows(tmp_path, home, monkeypatch, kept_gb):
    monkeypatch.setenv("TITHE_CACHE_GB", kept_gb)
    monkeypatch.setattr(shards_module, "BLOCK_CELLS", 1)
    monkeypatch.setattr(shards_module, "FEWEST_BLOCK_ROWS", 150)
    folder = write_shards(tmp_path / "data", table(), 4, 400)
    found, whole = loaded(folder, home), cached(folder, home).train.examples
    split, rows = on_cpu(found).train, found.train.rows

    @settings(max_examples=6)
    @given(st.integers(0, 2**32), st.integers(1, 2500), st.integers(20, 900), st.booleans())
    def check(seed, count, size, in_turn):
        positions = stream(seed).integers(len(split), size=count)
        positions = positions[split.shuffled(positions, stream(seed))] if in_turn else positions
        inputs, labels = map(torch.cat, zip(*split.batches(positions, size), strict=True))
        assert torch.equal(inputs, split._prepare(torch.from_numpy(whole.inputs[rows[positions]])))
        assert labels.tolist() == whole.labels[rows[positions]].tolist()

    check()


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize(("group_rows", "most_reads"), [(40, 1.1), (500, 8)])
def test_an_epoch_of_sorted_rows_is_well_mixed_and_reads_little(
    tmp_path, home, reads, group_rows, most_reads
):
    found = loaded(write_shards(tmp_path / "data", table(8000), 16, group_rows), home)
    split = on_cpu(found).train
    reads.clear()
    positions, batches = epoch(split, 200)
    labels = [each for _, each in batches][:-1]
    shares = np.array([np.bincount(each, minlength=3) / 200 for each in labels])
    assert np.abs(shares - np.bincount(split.labels) / len(split)).max() < 0.16
    assert sorted(positions) == list(range(len(split)))
    assert reads.total() / len(reads) <= most_reads
    assert ("reads each row group" in " ".join(found.notes)) == (group_rows == 500)
    assert epoch(split, seed=1)[0].tolist() != positions.tolist()


def test_rows_that_cannot_be_mixed_in_few_readings_are_reported(tmp_path, home, monkeypatch):
    monkeypatch.setattr(splits_module, "READS", (1, 2))
    assert "too sorted" in loaded(write_shards(tmp_path / "data", table(8000), 4, 2000), home).notes[-1]


@pytest.mark.skipif(not psutil.LINUX, reason="reads /proc")
@pytest.mark.usefixtures("_small_blocks")
def test_the_next_window_is_read_meanwhile_and_two_at_most_are_on_disk(tmp_path, home):
    def scratch_bytes():
        links = [f"/proc/self/fd/{each}" for each in os.listdir("/proc/self/fd")]  # noqa: PTH208
        names = {link: os.path.realpath(link) for link in links}
        own = [link for link, name in names.items() if str(home.cache) in name and "deleted" in name]
        return [os.stat(link).st_size for link in {names[each]: each for each in own}.values()]  # noqa: PTH116

    split = on_cpu(loaded(write_shards(tmp_path / "data", table(8000)), home)).train
    seen = [scratch_bytes() for _ in epoch(split, 100)[1]]
    assert max(map(len, seen)) == 2
    assert max(map(sum, seen)) <= 2 * WINDOW_BYTES
    next(islice(abandoned := epoch(split, 100)[1], 15, None))
    abandoned.close()
    assert scratch_bytes() == []
    assert not [each for each in threading.enumerate() if each.name.startswith("reader")]


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize(("kept_gb", "read_again"), [("1", 0), ("0.000025", 20)])
def test_a_node_keeps_as_many_decoded_rows_as_it_may(tmp_path, home, reads, monkeypatch, kept_gb, read_again):
    monkeypatch.setenv("TITHE_CACHE_GB", kept_gb)
    folder = write_shards(tmp_path / "data", table())
    list(epoch(on_cpu(loaded(folder, home)).train)[1])
    reads.clear()
    list(epoch(on_cpu(loaded(folder, home)).train)[1])
    assert len(reads) == read_again
    assert next(home.cache.rglob("kept.bin")).stat().st_size <= float(kept_gb) * 1e9


def test_every_node_and_every_copy_of_the_files_has_the_same_data(tmp_path, home):
    one = loaded(folder := write_shards(tmp_path / "data", table()), home)
    other = loaded(shutil.copytree(folder, tmp_path / "copy"), Home(tmp_path / "other"), one.fingerprint)
    assert (one.fingerprint, one.info) == (other.fingerprint, other.info)
    assert one.train.rows.tolist() == other.train.rows.tolist()


def test_a_study_that_began_on_a_cached_source_stays_on_it(tmp_path, home):
    began = cached(folder := write_shards(tmp_path / "data", table()), home)
    again = loaded(folder, home, began.fingerprint)
    assert (again.fingerprint, again.train.rows.tolist()) == (began.fingerprint, began.train.rows.tolist())


def test_nothing_is_fitted_to_the_later_rows_and_cycles_are_found_across_shards(tmp_path, home):
    frame = dated(table().sample(frac=1, random_state=0, ignore_index=True)).drop(columns="shop")
    frame.loc[3500:, ["town", "a"]] = "Aberdeen", 1000.0
    found = loaded(write_shards(tmp_path / "data", frame), home, time="day")
    a, _, town, day = found.info.columns
    assert (town["categories"], len(day["periods"])) == (["ayr", "bath", "cork"], 3)
    assert (abs(a["mean"]) < 0.2, a["limit"] < 10) == (True, True)
    codes = found.test.examples.inputs[np.arange(4000)][:, 2]
    np.testing.assert_array_equal(codes, frame.town.map({"Ayr": 0, "Bath": 1, "Cork": 2}))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_held_out_source_within_the_folder_is_read_to_match(tmp_path, home, suffix):
    frame, held_out = dated(table().sample(frac=1, random_state=0, ignore_index=True)), dated(table(90, 1))
    frame.loc[3900:, "town"] = "Aberdeen"
    path = write_shards(tmp_path / "data", frame) / f"clean.{suffix}"
    getattr(held_out, f"to_{suffix}")(path, index=False)
    found = loaded(path.parent, home, validation=str(path), time="day")
    assert len(found.guide.rows) + len(found.validation.rows) == 90
    codes = found.validation.examples.inputs[np.arange(90)][:, 2]
    assert np.array(found.info.columns[2]["categories"])[codes.astype(int)].tolist() == list(
        held_out.town.str.lower()
    )
    assert found.validation.examples.labels.tolist() == list(held_out.label.factorize()[0])


def test_a_sorted_table_keeps_its_target_and_loses_its_row_numbers(tmp_path, home):
    frame = table().assign(serial=np.arange(4000), label=np.arange(4000) // 100)
    with pytest.raises(TitheError, match="40 different whole numbers"):
        loaded(folder := write_shards(tmp_path / "data", frame), home)
    assert [each["name"] for each in loaded(folder, home, task="regression").info.columns] == [
        "a",
        "b",
        "town",
    ]


def test_one_colour_picture_among_grey_ones_makes_all_colour(tmp_path, home):
    frame = images(channels=1)
    frame.loc[599, "image"]["bytes"] = encoded(np.full((8, 8, 3), (200, 0, 0), np.uint8))
    found = loaded(write_shards(tmp_path / "data", frame), home)
    assert found.train.examples.inputs[np.array([599])][0, 0, 0].tolist() == [200, 0, 0]


def rewritten(change):
    return lambda path: change(pd.read_parquet(path)).to_parquet(path)


FAULTS = {
    "is missing": lambda path: path.unlink(),
    "cannot be read": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "cannot be read:": lambda path: path.write_bytes(b"PAR1" + bytes(99) + path.read_bytes()[103:]),
    "has another schema .*no column b": rewritten(lambda frame: frame.drop(columns="b")),
    "has another schema .*a holds": rewritten(lambda frame: frame.assign(a="high")),
    "row 0: the label is missing": rewritten(lambda frame: frame.assign(label=frame.label.shift())),
    "row 0: a is infinite": rewritten(lambda frame: frame.assign(a=np.inf)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_shard_is_named_at_once(tmp_path, home, fault):
    FAULTS[fault](write_shards(tmp_path / "data", table(800)) / SHARD)
    with pytest.raises(TitheError, match=f"{SHARD},? {fault}"):
        loaded(tmp_path / "data", home)


def test_shards_may_be_empty_or_differ_as_a_dataframes_parts_do(tmp_path, home):
    folder = write_shards(tmp_path / "data", table(800))
    rewritten(lambda frame: frame.assign(a=1, town=frame.town.astype("category")))(folder / SHARD)
    rewritten(lambda frame: frame[:0])(folder / "train-00000-of-00008.parquet")
    (folder / "_SUCCESS").touch()
    assert loaded(folder, home).train.examples.inputs[np.array([400])][0, 0] == 1


def test_a_corrupt_picture_is_named_at_once(tmp_path, home):
    frame = images()
    frame.loc[420, "image"]["bytes"] = b"no picture"
    with pytest.raises(TitheError, match=f"{SHARD}, row 45: the image cannot be read"):
        loaded(write_shards(tmp_path / "data", frame), home)


@pytest.mark.parametrize("make", [table, images])
def test_a_shard_that_changes_during_a_study_is_named(tmp_path, home, make):
    path = write_shards(tmp_path / "data", frame := make(800)) / SHARD
    began, content = loaded(path.parent, home), path.read_bytes()
    for cell in frame.iloc[500:520, 0]:  # other values, in a file of the same size
        old = cell["bytes"][-8:] if make is images else np.float64(cell).tobytes()
        path.write_bytes(path.read_bytes().replace(old, old[:5] + bytes([old[5] ^ 1]) + old[6:]))
    with pytest.raises(TitheError, match=f"{SHARD} has changed since the study began"):
        list(epoch(on_cpu(loaded(path.parent, home, began.fingerprint)).train)[1])
    path.write_bytes(content + b" ")
    with pytest.raises(TitheError, match=f"{SHARD} has changed since the study began"):
        loaded(path.parent, home, began.fingerprint)
    path.unlink()
    with pytest.raises(TitheError, match=f"{SHARD} has gone since the study began"):
        loaded(path.parent, home, began.fingerprint)
    with pytest.raises(TitheError, match=f"{SHARD} cannot be read"):
        list(epoch(on_cpu(began).train)[1])
    path.write_bytes(content)
    shutil.copy(path, path.with_name("train-more.parquet"))
    assert loaded(path.parent, home, began.fingerprint).fingerprint == began.fingerprint
    assert loaded(path.parent, home).fingerprint != began.fingerprint
