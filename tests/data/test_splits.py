"""Which rows go to which split."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.data_files import splits_of
from tithe.errors import TitheError
from tithe.seeding import stream

NAMES = ("train", "guide", "validation", "test")
some_examples = settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])


def table(rows, seed=0, columns=3, classes=2):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, columns)).round(4)).add_prefix("x")
    return frame.assign(label=rng.choice(list("abcdefgh")[:classes], rows))


def split(frame, tmp_path, **options):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return splits_of(tmp_path / "rows.csv", tmp_path, **options)


def names_by_row(splits):
    found = np.full(len(splits.train.examples.labels), "unused", object)
    for name in NAMES:
        if getattr(splits, name).examples is splits.train.examples:
            found[getattr(splits, name).rows] = name
    return found


def contents(part):
    return {row.tobytes() for row in part.examples.inputs[part.rows]}


def assert_disjoint(splits):
    parts = [contents(getattr(splits, name)) for name in NAMES]
    assert len(set().union(*parts)) == sum(map(len, parts))


def assert_shares(splits, tolerance):
    sizes = np.array([len(getattr(splits, name).rows) for name in NAMES])
    np.testing.assert_allclose(sizes / sizes.sum(), [0.64, 0.08, 0.08, 0.2], atol=tolerance)


@some_examples
@given(
    rows=st.integers(100, 400),
    more=st.integers(1, 300),
    seed=st.integers(0, 99),
    kind=st.sampled_from(["plain", "regression", "discrete", "groups", "copies"]),
)
def test_appended_rows_leave_the_old_ones_where_they_were(tmp_path, rows, more, seed, kind):
    frame = table(rows + more, seed, classes=3)
    frame["town"] = np.where(frame.index < rows, "Ely", "Ayr")  # a new category, which sorts first
    frame.loc[rows:, "label"] = frame.label[rows:].replace("c", "A new class")
    changes = {
        "regression": {"label": frame.x0 * 2},
        "discrete": {"x0": (frame.x0 * 9).round(), "x1": (frame.x1 * 2).round(), "x2": frame.x2 > 0},
        "groups": {"customer": (frame.x0 * 30).round()},
    }
    frame = frame.assign(**changes.get(kind, {}))
    frame = frame.iloc[frame.index // 3 * 3] if kind == "copies" else frame
    options = {"seed": seed, "group": "customer" if kind == "groups" else None}
    before, after = (names_by_row(split(each, tmp_path, **options)) for each in (frame[:rows], frame))
    assert before.tolist() == after[:rows].tolist()


def test_every_class_has_its_share_and_only_the_test_rows_ignore_the_seed(tmp_path):
    frame = table(1500).assign(label=["rare"] * 50 + ["usual"] * 1450)
    first, second = (split(frame, tmp_path, seed=seed) for seed in (0, 1))
    rare = [np.count_nonzero(getattr(first, name).labels == 0) for name in NAMES]
    assert rare == pytest.approx([32, 4, 4, 10], abs=2)
    assert first.test.rows.tolist() == second.test.rows.tolist()
    assert len(np.intersect1d(first.validation.rows, second.validation.rows)) < len(first.validation.rows) / 2


def test_small_classes_are_held_out_at_random_and_all_are_trained_on(tmp_path):
    frame = table(600).assign(label=[f"class {row // 2:03}" for row in range(600)])
    splits = split(frame, tmp_path, task="classification")
    assert len(np.unique(splits.train.labels)) == 300
    for part in (splits.validation, splits.test):
        assert 0.3 < np.mean(part.rows < 300) < 0.7
        assert 0.25 < np.mean(part.rows % 2) < 0.75


@some_examples
@given(
    copies=st.integers(2, 8), columns=st.sampled_from([2, 40]), order=st.sampled_from([np.repeat, np.tile])
)
def test_copies_of_a_row_share_its_split(tmp_path, copies, columns, order):
    splits = split(table(150, columns=columns).iloc[order(np.arange(150), copies)], tmp_path)
    assert_disjoint(splits)
    assert_shares(splits, 0.03)


def test_an_oversampled_class_does_not_leak(tmp_path):
    frame = table(400, columns=6)
    assert_disjoint(
        split(pd.concat([frame, *[frame[:8].assign(label="rare", x0=frame.x0[:8] + 9)] * 40]), tmp_path)
    )


@pytest.mark.parametrize("values", [(2, 2), (4,), (3, 5, 2), (10, 10, 3)])
@pytest.mark.parametrize("redundant", [False, True])
def test_repeats_among_few_values_are_split_like_any_rows(tmp_path, values, redundant):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"x{at}": rng.geometric(0.4, 2000) % count for at, count in enumerate(values)})
    frame = frame.assign(name=frame.x0.map("town {}".format)) if redundant else frame
    assert_shares(split(frame.assign(label=rng.integers(2, size=2000)), tmp_path), 0.04)


def test_rows_of_a_held_out_source_leave_the_training_rows(tmp_path):
    frame = table(300)
    frame[250:].to_csv(tmp_path / "later.csv", index=False)
    frame[230:260].to_parquet(tmp_path / "trusted.parquet")
    splits = split(frame, tmp_path, test=tmp_path / "later.csv", validation=str(tmp_path / "trusted.parquet"))
    assert_disjoint(splits)
    assert (splits.train.rows.tolist(), len(splits.test.rows)) == (list(range(230)), 50)
    assert splits.notes == ("80 rows are left out: they are copies of held-out rows",)


def test_a_group_is_in_one_split_and_is_no_input(tmp_path):
    frame = table(1000).assign(customer=[f"c{row % 100}" for row in range(1000)])
    splits = split(frame, tmp_path, group="Customer")
    assert frame.assign(split=names_by_row(splits)).groupby("customer").split.nunique().max() == 1
    assert splits.info.shape == (3,)
    assert_shares(splits, 0.03)
    table(20, seed=1).assign(customer="C7").to_csv(tmp_path / "later.csv", index=False)
    apart = split(frame, tmp_path, group="customer", test=tmp_path / "later.csv")
    assert set(frame.customer[names_by_row(apart) == "unused"]) == {"c7"}
    with pytest.raises(TitheError, match="too few different groups"):
        split(frame.assign(customer=frame.index % 2), tmp_path, group="customer")


@pytest.mark.parametrize("ignore", [(), ("day",)])
def test_the_latest_rows_are_held_out_and_a_day_is_in_one_split(tmp_path, ignore):
    days = pd.Timestamp("2025-06-01") + pd.to_timedelta(
        np.random.default_rng(0).integers(300, size=1000), "D"
    )
    splits = split(table(1000).assign(day=days.strftime("%d/%m/%Y")), tmp_path, time="day", ignore=ignore)
    spans = [days[getattr(splits, name).rows] for name in NAMES]
    assert all(earlier.max() < later.min() for earlier, later in itertools.pairwise(spans))
    assert_shares(splits, 0.01)


@pytest.mark.parametrize(
    "files",
    [
        ("train.parquet", "test.csv"),
        ("trainset.csv", "testset.csv"),
        ("TrainData.csv", "holdout.jsonl"),
        ("sales_train_v2.csv", "sales_eval.csv.gz"),
        ("training_set/rows.csv", "test_set/rows.csv"),
    ],
)
def test_a_users_own_split_of_tables_is_kept(tmp_path, files):
    for name, frame in zip(files, (table(200), table(77, seed=1)), strict=True):
        (path := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        save = {".parquet": frame.to_parquet, ".jsonl": partial(frame.to_json, orient="records", lines=True)}
        save.get(path.suffix, frame.to_csv)(path, index=False)
    assert splits_of(tmp_path / "data", tmp_path).test.rows.tolist() == list(range(200, 277))


def test_a_column_may_give_the_split(tmp_path):
    frame = table(200).assign(usage=["Training", "PublicTest", "Training", "valid"] * 50)
    splits = split(frame, tmp_path)
    np.testing.assert_allclose(splits.test.examples.inputs[splits.test.rows, 0], frame.x0[1::4], rtol=1e-6)
    assert (len(splits.train.rows), splits.info.shape) == (100, (3,))
    with pytest.raises(TitheError, match="usage seems to give each row's split, but also holds 'spare'"):
        split(frame.replace("valid", "spare"), tmp_path)


def test_a_test_file_without_labels_is_not_scored(tmp_path):
    (tmp_path / "data").mkdir()
    table(200).to_csv(tmp_path / "data/train.csv", index=False)
    table(77, seed=1).drop(columns="label").to_csv(tmp_path / "data/test.csv", index=False)
    splits = splits_of(tmp_path / "data", tmp_path)
    assert (len(splits.test.examples.labels), splits.notes) == (
        200,
        ("test.csv is left out: it has no labels",),
    )


def photos(tmp_path, folders, count=20, first=0):
    """Each of `folders` begins a file's path, with {} for its class."""
    for folder in folders:
        for name in ("cat", "dog"):
            for number in range(first, first + count):
                path = tmp_path / "photos" / f"{folder.format(name)}{name}{number}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(stream(folder, name, number).integers(256, size=(4, 4), dtype=np.uint8)).save(
                    path
                )
    return tmp_path / "photos"


@pytest.mark.parametrize(
    "folders",
    [
        ("training_set/{}/", "test_set/{}/"),
        ("seg_train/seg_train/{}/", "seg_test/seg_test/{}/"),
        ("archive/Train/{}/", "archive/Holdout/{}/"),
        ("{}/train/", "{}/test/"),
        ("{}/train_", "{}/test_"),
    ],
)
def test_a_users_own_split_of_images_is_kept(tmp_path, folders):
    splits = splits_of(photos(tmp_path, folders), tmp_path)
    assert (splits.info.class_names, splits.test.rows.tolist()) == (("cat", "dog"), list(range(40, 80)))


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        (("{}/", "test/"), "test may be a split"),
        (("{}/", "val/{}/"), "val may be a split"),
        (("learn/{}/", "check/{}/"), "hold the same folders"),
        (("train/{}/", "extra/{}/"), "train may be a split"),
        (("train/", "test/"), "in no class's folder"),
    ],
)
def test_folders_that_may_be_splits_never_become_classes(tmp_path, folders, cause):
    with pytest.raises(TitheError, match=cause):
        splits_of(photos(tmp_path, folders, 3), tmp_path)


def test_a_class_may_be_named_train(tmp_path):
    splits = splits_of(photos(tmp_path, ("{}/", "bus/", "boat/", "train/", "test tube/"), 5), tmp_path)
    assert splits.info.class_names == ("boat", "bus", "cat", "dog", "test tube", "train")


@pytest.mark.parametrize(
    ("folders", "inner"), [(("train/{}/", "val/{}/", "test/{}/"), "val"), (("{}/", "mine/{}/"), "mine")]
)
def test_a_held_out_folder_inside_the_source_is_not_trained_on(tmp_path, folders, inner):
    source = photos(tmp_path, folders)
    splits = splits_of(source, tmp_path, validation=0.2, test=source / inner)
    assert_disjoint(splits)
    assert (splits.info.class_names, len(splits.test.rows)) == (("cat", "dog"), 40)


def test_added_images_leave_the_old_ones_where_they_were(tmp_path):
    before = splits_of(photos(tmp_path, ["{}/"], 100, first=50), tmp_path)
    photos(tmp_path, ["{}/a new "], 10)
    after = splits_of(photos(tmp_path, ["{}/"], 50), tmp_path)
    assert all(contents(getattr(before, name)) <= contents(getattr(after, name)) for name in NAMES)
    assert_shares(before, 0.03)
