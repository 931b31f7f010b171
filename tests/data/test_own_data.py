"""Image folders, NumPy archives and Datasets."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

from tests.data_files import splits_of, write_folder
from tests.specs import spec_of
from tests.synthetic import patterns
from tithe.data.augment import Augmentation
from tithe.data.device import DeviceData
from tithe.errors import TitheError
from tithe.workers.study_data import load_splits

IMAGES = patterns(40)
returned = None


def source():
    return returned


def from_function(value, tmp_path, monkeypatch, **options):
    monkeypatch.setitem(globals(), "returned", value)
    return splits_of(f"{__name__}:source", tmp_path, **options)


def sizes(splits):
    return [len(each.rows) for each in (splits.train, splits.guide, splits.validation, splits.test)]


@pytest.mark.parametrize(
    ("folders", "options", "expected"),
    [
        ([""], {}, [26, 6, 8]),
        (["Train", "val"], {}, [32, 8, 40]),
        (["train", "Valid", "TEST"], {}, [40, 40, 40]),
        (["train", "val", "test"], {"validation": 0.1}, [72, 8, 40]),
    ],
)
def test_a_folders_own_splits_are_respected(tmp_path, folders, options, expected):
    for seed, name in enumerate(folders):
        write_folder(tmp_path / "photos" / name, patterns(40, seed=seed))
    splits = splits_of(tmp_path / "photos", tmp_path, **options)
    train, guide, validation, test = sizes(splits)
    assert [train, guide + validation, test] == pytest.approx(expected, abs=4)
    assert test == 40 or len(folders) == 1
    assert splits.info.class_names == ("c0", "c1", "c2", "c3")
    rows = np.concatenate(
        [each.rows for each in (splits.train, splits.guide, splits.validation, splits.test)]
    )
    assert sorted(rows) == list(range(40 * len(folders)))


def test_images_of_any_size_mode_and_turn_are_made_alike_and_strays_are_passed_over(tmp_path):
    folder = write_folder(tmp_path / "photos", IMAGES)
    turned, odd = Image.Exif(), folder / "a"
    turned[0x0112] = 6
    odd.mkdir()
    Image.fromarray(np.rot90(IMAGES.inputs[0])).save(odd / "0.PNG", exif=turned)
    Image.fromarray(np.full((30, 9), 77, np.uint8)).save(odd / "1.tiff")
    for number, (mode, suffix) in enumerate(
        [("L", "JPEG"), ("RGBA", "webp"), ("P", "gif"), ("CMYK", "jpg")], 2
    ):
        Image.new("RGB", (20, 12), (77,) * 3).quantize().convert(mode).save(odd / f"{number}.{suffix}")
    for stray in [
        "README.txt",
        "labels.csv",
        "a/Thumbs.db",
        "a/._0.PNG",
        "__MACOSX/a/0.png",
        ".cache/x/1.png",
    ]:
        (folder / stray).parent.mkdir(parents=True, exist_ok=True)
        (folder / stray).write_text("stray")
    inputs = splits_of(folder, tmp_path).train.examples.inputs
    assert inputs.shape == (46, 8, 8, 3)
    np.testing.assert_array_equal(inputs[0], IMAGES.inputs[0])
    np.testing.assert_allclose(inputs[1:6], 77, atol=2)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("c1/bad.jpg", r"c1/bad\.jpg: the image cannot be read"), ("loose.png", "in no class's folder")],
)
def test_a_faulty_image_is_named(tmp_path, name, cause):
    (write_folder(tmp_path / "photos", IMAGES) / name).write_text("no picture")
    with pytest.raises(TitheError, match=cause):
        splits_of(tmp_path / "photos", tmp_path)


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": IMAGES.inputs, "y": IMAGES.labels},
        {"X": IMAGES.inputs.transpose(0, 3, 1, 2), "Y": IMAGES.labels[:, None].astype(float)},
        {"x": np.asfortranarray(IMAGES.inputs), "y": np.eye(4)[IMAGES.labels]},
        {
            "x_train": IMAGES.inputs[:30],
            "y_train": IMAGES.labels[:30] * 7,
            "x_test": IMAGES.inputs[30:],
            "y_test": IMAGES.labels[30:] * 7,
        },
        {"x": IMAGES.inputs.astype(float), "y": np.array(list("abcd"))[IMAGES.labels]},
    ],
)
def test_an_archive_in_any_arrangement_gives_the_same_rows(tmp_path, arrays):
    np.savez_compressed(tmp_path / "rows.npz", **arrays)
    splits = splits_of(tmp_path / "rows.npz", tmp_path)
    np.testing.assert_array_equal(splits.train.examples.inputs, IMAGES.inputs)
    assert (splits.info.shape, splits.train.examples.labels.tolist()) == ((3, 8, 8), IMAGES.labels.tolist())


@pytest.mark.parametrize(("shape", "kind", "prepared"), [((8, 8), "image", (1, 8, 8)), ((5,), "table", (5,))])
def test_an_archive_without_channels(tmp_path, shape, kind, prepared):
    np.savez(tmp_path / "rows.npz", x=np.random.default_rng(0).random((40, *shape)), y=IMAGES.labels)
    info = splits_of(tmp_path / "rows.npz", tmp_path).info
    assert (info.kind, info.shape) == (kind, prepared)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"images": IMAGES.inputs}, "must hold x and y.*it holds images"),
        ({"x": IMAGES.inputs, "y": IMAGES.labels[1:]}, "40 rows, but y.npy has 39"),
        (
            {"x": IMAGES.inputs, "y": np.where(np.arange(40) == 7, np.nan, 1)},
            "row 7 of y.npy: the label is missing",
        ),
        ({"x": np.full((40, 4, 4), np.nan), "y": IMAGES.labels}, "row 0 of x.npy is not finite"),
        ({"x": IMAGES.inputs, "y": IMAGES.labels.astype(object)}, "cannot be read: Object arrays"),
    ],
)
def test_a_faulty_archive_is_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "rows.npz", **arrays)
    with pytest.raises(TitheError, match=cause):
        splits_of(tmp_path / "rows.npz", tmp_path)


def test_token_ids_are_padded_and_stay_whole(tmp_path, monkeypatch):
    rows = [([2**40, *range(1, 1 + row % 3)], ["no", "yes"][row % 2]) for row in range(40)]
    splits = from_function({"train": rows, "test": rows[:4]}, tmp_path, monkeypatch)
    assert splits.train.examples.inputs[:3].tolist() == [[2**40, 0, 0], [2**40, 1, 0], [2**40, 1, 2]]
    assert (splits.info.tokens, splits.info.class_names) == (2**40 + 1, ("no", "yes"))
    assert (sum(sizes(splits)[:3]), sizes(splits)[3]) == (40, 4)


def test_a_function_is_called_again_unless_its_version_is_the_same(tmp_path, monkeypatch):
    def first_value(value, version):
        rows = TensorDataset(torch.full((40, 2), value), torch.arange(40) % 2)
        return from_function(rows, tmp_path, monkeypatch, version=version).train.examples.inputs[0, 0]

    assert [first_value(1.0, "a"), first_value(2.0, "a"), first_value(3.0, "b")] == [1, 1, 3]
    assert len(list((tmp_path / "cache").rglob("inputs.bin"))) == 1


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "must return a Dataset"),
        (DataLoader([(1, 1)]), "not a DataLoader"),
        ([1.0], "train item 0 must be a dict, or a tuple"),
        ([{"ids": [1], "kind": 1}], "item 0 has no key labels or label .* only ids, kind"),
        ([{"ids": [1], "y": 1}, {"id": [1], "y": 1}], "item 1 must have the keys ids"),
        ([([1.0], [2, 5]), ([2.0], [1, 0])], "Set data.task to multi-output or per-token"),
        ([([1.0], [0.5, 1.0]), ([2.0], [0.5])], "needs targets of one shape"),
        ([([1.0], [[0, 255]] * 2)], "or as -100 to ignore it"),
        ([("words", 1)], "one tensor, array or image, not a str"),
        ([([1.0], 1), ([1.0, 2.0], 0)], r"item 1: the input has the shape \(2,\)"),
        ([([1.0], 1), ([1.0], torch.tensor(torch.nan))], "item 1: the label is missing"),
    ],
)
def test_a_faulty_dataset_is_refused(tmp_path, monkeypatch, value, cause):
    with pytest.raises(TitheError, match=cause):
        from_function(value, tmp_path, monkeypatch)


def test_only_images_can_be_augmented(tmp_path, monkeypatch):
    splits = from_function(
        TensorDataset(torch.rand(40, 3, 8, 8), torch.arange(40) % 2), tmp_path, monkeypatch
    )
    batches = DeviceData(splits, torch.device("cpu")).train.batches(
        np.arange(4), 4, Augmentation(None, ["flip"])
    )
    with pytest.raises(TitheError, match="images alone"):
        next(batches)


@pytest.mark.parametrize("uploaded", [False, True])
def test_a_version_is_one_projects_own(tmp_path, home, monkeypatch, uploaded):
    def first_value(project, value):
        (folder := tmp_path / project).mkdir(exist_ok=True)
        monkeypatch.chdir(folder)
        monkeypatch.setitem(
            globals(), "returned", TensorDataset(torch.full((40, 2), value), torch.arange(40) % 2)
        )
        spec = spec_of(data={"source": f"{__name__}:source", "version": "1"}, model="mlp")
        spec = spec.model_copy(update={"code": None if uploaded else str(folder)})
        return load_splits(spec, home, project).train.examples.inputs[0, 0]

    assert [first_value("a", 1.0), first_value("a", 2.0), first_value("b", 3.0)] == [1, 1, 3]


def test_settling_the_task_does_not_decode_a_table_again(tmp_path):
    (tmp_path / "rows.csv").write_text("x,label\n" + "".join(f"{row**3},{row % 2}\n" for row in range(40)))

    def decoded_at(task):
        assert splits_of(tmp_path / "rows.csv", tmp_path, task=task).info.task == task.replace(
            "auto", "classification"
        )
        return next(tmp_path.rglob("inputs.bin")).stat().st_mtime_ns

    assert decoded_at("auto") == decoded_at("classification") != decoded_at("regression")
