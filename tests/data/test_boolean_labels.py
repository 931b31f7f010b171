"""A label column of booleans, in each format that has them."""

import numpy as np
import pandas as pd
import pytest

import tithe
from tests.data_files import splits_of
from tests.workers.studies import study_of, succeeded

INPUTS = np.random.default_rng(0).normal(size=200).round(3)
FRAME = pd.DataFrame({"x": INPUTS, "label": INPUTS > 0})
WRITERS = {
    "parquet": pd.DataFrame.to_parquet,
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_booleans_name_the_classes_and_are_split_as_their_words_are(tmp_path, suffix):
    words = FRAME.label.astype(str)
    WRITERS[suffix](FRAME, tmp_path / f"a.{suffix}")
    FRAME.assign(label=words.str.lower() if suffix == "parquet" else words).to_csv(
        tmp_path / "b.csv", index=False
    )
    typed, written = (splits_of(tmp_path / name, tmp_path) for name in (f"a.{suffix}", "b.csv"))
    assert (repr(typed.info.class_names), typed.info.positive) == ("(False, True)", 1)
    assert {type(name) for name in written.info.class_names} == {str}
    assert typed.test.rows.tolist() == written.test.rows.tolist()


def test_predict_returns_booleans(engine, home, tmp_path):
    FRAME.to_parquet(path := tmp_path / "rows.parquet")
    succeeded(bench := study_of(engine, home, "mlp", data=str(path)))
    predicted = tithe.load(bench.folder / "model").predict(FRAME)
    assert predicted.dtype == bool
    assert (predicted == FRAME.label).mean() > 0.9
