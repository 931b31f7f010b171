"""Studies and models from release 0.4, on sources that are read otherwise today."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import tithe
from tests.bench import Bench
from tests.earlier_sources import write_sources
from tests.specs import TESTS, spec_of
from tithe.settings import Settings
from tithe.store.schema import connect, migrate
from tithe.workers.study_data import load_splits

STORED = TESTS / "stored/0003/sources"
ANSWERS = json.loads((STORED / "answers.json").read_text())


@pytest.fixture
def sections(tmp_path):
    return write_sources(tmp_path)


@pytest.mark.parametrize("name", ANSWERS["splits"])
def test_a_study_gets_the_rows_that_it_began_with(sections, home, name):
    had = ANSWERS["splits"][name]
    splits = load_splits(spec_of(data=sections[name], model="mlp"), home, "study", had["fingerprint"])
    assert had == {
        "fingerprint": splits.fingerprint,
        "shape": list(splits.info.shape),
        "classes": list(splits.info.class_names),
        "rows": {part: getattr(splits, part).rows.tolist() for part in had["rows"]},
        "train": len(splits.train.rows),
    }


def test_a_study_on_a_table_resumes_to_the_result_that_it_would_have_had(sections, home, tmp_path):
    with closing(sqlite3.connect(home.database)) as connection:
        connection.executescript((STORED / "store.sql").read_text().replace("FOLDER", str(tmp_path)))
    migrate(engine := connect(Settings(home=home.root)))
    bench = Bench(engine, home, ANSWERS["cancelled"])
    bench.resume()
    assert bench.finish()[0].final.validation_loss == pytest.approx(ANSWERS["final"], 1e-3)
    engine.dispose()


def test_exports_predict_as_before(sections, tmp_path):
    table = tmp_path / "table.csv"
    for model, answer, inputs in [
        ("table", "table", table),
        ("table", "frame", pd.read_csv(table)),
        ("photos", "photos", sorted((tmp_path / "photos/val").rglob("*.png"))),
    ]:
        np.testing.assert_allclose(
            tithe.load(STORED / model).probabilities(inputs)[:20, 0], ANSWERS[answer], atol=1e-5
        )
