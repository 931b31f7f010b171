"""What earlier releases stored. tests/stored/0001 was written by the release with that store revision."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import tithe
from tests.bench import Bench, results
from tests.specs import TESTS
from tithe.errors import TitheError
from tithe.service.log_keeper import read_log
from tithe.service.schema import connect, migrate
from tithe.service.store import Store
from tithe.settings import Settings
from tithe.spec import StudySpec

STORED = TESTS / "stored/0001"
ANSWERS = {each["study"]["name"]: each for each in json.loads((STORED / "answers.json").read_text())}


@pytest.fixture
def upgraded(home):
    with closing(sqlite3.connect(home.database)) as connection:
        connection.executescript((STORED / "store.sql").read_text())
    migrate(engine := connect(Settings(home=home.root)))
    yield engine
    engine.dispose()


def within(old, new):
    if isinstance(old, dict):
        return all(within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


@pytest.mark.parametrize("name", ANSWERS)
def test_every_study_opens_whole(upgraded, name):
    store, study_id = Store(upgraded), ANSWERS[name]["study"]["id"]
    study = store.get(study_id)
    assert within(ANSWERS[name]["study"], study.model_dump(mode="json"))
    assert within(
        ANSWERS[name]["trials"], [trial.model_dump(mode="json") for trial in store.all_trials(study_id)]
    )
    assert StudySpec.model_validate(study.spec).model_dump(mode="json") == study.spec


def test_a_cancelled_study_resumes_to_the_result_that_it_would_have_had(upgraded, home):
    bench = Bench(upgraded, home, ANSWERS["cancelled"]["study"]["id"])
    bench.resume()
    study, trials = bench.finish()
    twin = results(bench.store.all_trials(ANSWERS["tuned"]["study"]["id"]))
    assert [each[:3] for each in results(trials)] == [each[:3] for each in twin]
    assert study.final.validation_loss == pytest.approx(
        ANSWERS["tuned"]["study"]["final"]["validation_loss"], 1e-3
    )


def test_a_kept_model_and_log_still_open(upgraded, home):
    bench = Bench(upgraded, home, ANSWERS["tuned"]["study"]["id"])
    test = bench.splits.test
    predicted = tithe.load(STORED / "model").predict(test.examples.inputs[test.rows])
    assert np.mean(predicted == test.labels) == ANSWERS["tuned"]["study"]["final"]["test_accuracy"]
    bench.files.write("log.txt", b"the study succeeded\n")
    assert read_log(bench.files, bench.id)[0]["message"] == "the study succeeded"


def test_a_store_from_a_later_release_is_refused(upgraded):
    with upgraded.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(TitheError, match="later release"):
        migrate(upgraded)
