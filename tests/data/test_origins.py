"""Rows named as their user knows them: by file, and by number."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.data.shards import _small_limits, cached, loaded, on_cpu, table, write_shards  # noqa: F401
from tests.data_files import write_folder
from tests.synthetic import patterns


def origins_and_inputs(splits):
    split = on_cpu(splits).for_final_training().train
    positions = np.arange(len(split))[::-3]
    return *split.origins(positions), split.raw(positions).numpy()


@pytest.mark.parametrize("load", [cached, loaded])
@pytest.mark.parametrize("split_column", [False, True])
def test_a_shards_rows_are_numbered_within_it(tmp_path, home, load, split_column):
    frame = table(600).assign(split=np.resize(["test", "train", "train"] if split_column else ["all"], 600))
    folder = write_shards(tmp_path / "data", frame, 3, 70)
    numbers, files, inputs = origins_and_inputs(load(folder, home))
    shards = {path.name: pd.read_parquet(path).a for path in folder.iterdir()}
    assert [np.float32(shards[file][row]) for row, file in zip(numbers, files, strict=True)] == list(
        inputs[:, 0]
    )


def test_a_lone_table_and_an_array_have_no_files(tmp_path, home):
    (frame := table(200)).to_csv(tmp_path / "rows.csv", index=False)
    np.savez(tmp_path / "rows.npz", x=frame[["a", "b"]], y=frame.label.to_numpy(str))
    for name in ("rows.csv", "rows.npz"):
        numbers, files, inputs = origins_and_inputs(loaded(tmp_path / name, home))
        assert (list(frame.a.astype(np.float32)[numbers]), set(files)) == (list(inputs[:, 0]), {""})


def test_an_image_is_named_by_its_path(tmp_path, home):
    write_folder(tmp_path / "photos/train", patterns(80))
    write_folder(tmp_path / "photos/test", patterns(8, seed=1))
    _, files, inputs = origins_and_inputs(loaded(tmp_path / "photos", home))
    np.testing.assert_array_equal(
        [np.asarray(Image.open(tmp_path / "photos" / each)) for each in files], inputs
    )
