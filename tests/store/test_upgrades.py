"""What earlier releases stored. Each folder in tests/stored comes from the release with that revision."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

import tithe
from tests.bench import Bench
from tests.specs import ROOT, TESTS
from tithe.errors import TitheError
from tithe.executors.job_log import read_log
from tithe.records.studies import Page, Study
from tithe.reports.comparison import compare
from tithe.settings import Settings
from tithe.spec import StudySpec
from tithe.store.listing import StudyFilter, StudyPages, trials_page
from tithe.store.schema import connect, migrate
from tithe.store.studies import Store


@pytest.fixture(params=["0001", "0002", "0003", "0004"])
def stored(request):
    return TESTS / "stored" / request.param


@pytest.fixture
def answers(stored):
    return {each["study"]["name"]: each for each in json.loads((stored / "answers.json").read_text())}


@pytest.fixture
def upgraded(home, stored):
    with closing(sqlite3.connect(home.database)) as connection:
        connection.executescript((stored / "store.sql").read_text())
    migrate(engine := connect(Settings(home=home.root)))
    yield engine
    engine.dispose()


def listed(engine, text):
    page = StudyPages(Store(engine)).page(StudyFilter(text, owner="admin"), 100, None)
    return Page[Study].model_validate_json(page).items


def within(old, new):
    if isinstance(old, dict):
        return all(within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def test_every_study_opens_whole(upgraded, answers):
    store = Store(upgraded)
    for answer in answers.values():
        study = store.get(answer["study"]["id"])
        assert within(answer["study"], study.model_dump(mode="json"))
        assert within(
            answer["trials"], [trial.model_dump(mode="json") for trial in store.all_trials(study.id)]
        )
        assert StudySpec.model_validate(study.spec).model_dump(mode="json") == study.spec


def test_old_studies_are_the_admins_and_can_be_found_listed_and_compared(upgraded, answers):
    store, studies = Store(upgraded), listed(upgraded, "DIGITS")
    assert {study.name for study in studies} == answers.keys()
    for study in studies:
        served = json.loads(trials_page(store, study.id, 100, None))["items"]
        assert served == [trial.model_dump(mode="json") for trial in store.all_trials(study.id)]
        assert (store.provenance(study).commit, store.provenance(study).packages) == (None, {})
    assert [study.name for study in listed(upgraded, "tuned")] == ["tuned"]
    assert compare(studies, [{}] * len(studies)).test_rows.verdict == (
        "same" if studies[0].data else "unknown"
    )


def test_a_cancelled_study_resumes_with_its_trials_and_a_finished_one_extends(upgraded, home, answers):
    for name, more in [("cancelled", None), ("tuned", 3)]:
        bench = Bench(upgraded, home, answers[name]["study"]["id"])
        before = [trial for trial in bench.store.all_trials(bench.id) if trial.ended]
        bench.resume(trials=more)
        study, trials = bench.finish()
        assert (study.fulfilled, trials[: len(before)]) == (True, before)
        assert study.progress.configurations == bench.spec.search.trials + (more or 0)
        assert study.final.validation_score == study.final.metrics["accuracy"] > 0.5


@pytest.mark.parametrize("stored", ["0004"], indirect=True)
def test_a_cancelled_trial_carries_on_from_its_stored_checkpoint(upgraded, home, stored, answers):
    bench = Bench(upgraded, home, answers["cancelled"]["study"]["id"])
    shutil.copytree(stored / "checkpoints", bench.folder / "checkpoints")
    bench.resume()
    job = bench.launch().next_job()
    carried_on = bench.work(job).measurements[-1]
    bench.files.delete_folder("checkpoints")
    assert (job.start_epoch, carried_on.epochs) == (1, 3)
    assert carried_on.steps < bench.work(job).measurements[-1].steps


@pytest.mark.parametrize("stored", ["0004"], indirect=True)
def test_a_cancelled_default_search_resumes(upgraded, home, answers):
    bench = Bench(upgraded, home, answers["automatic"]["study"]["id"])
    before = bench.store.all_trials(bench.id)[:2]
    bench.resume()
    study, trials = bench.finish()
    assert (study.fulfilled, trials[:2]) == (True, before)


def test_a_kept_model_and_log_still_open(upgraded, home, stored, answers):
    bench = Bench(upgraded, home, answers["tuned"]["study"]["id"])
    test = bench.splits.test
    predicted = tithe.load(stored / "model").predict(test.examples.inputs[test.rows])
    assert np.mean(predicted == test.labels) == answers["tuned"]["study"]["final"]["test_accuracy"]
    bench.files.write("log.txt", b"the study succeeded\n")
    assert read_log(bench.files, bench.id)[0]["message"] == "the study succeeded"


@pytest.mark.parametrize("revision", ["0003", "0004"])
def test_postgresql_is_upgraded_as_sqlite_is(postgres_url, home, monkeypatch, revision):
    monkeypatch.setenv("PGPASSWORD", "")
    with closing(sqlite3.connect(home.database)) as connection:
        connection.executescript((TESTS / f"stored/{revision}/store.sql").read_text())
    sqlite, postgres = (connect(Settings(home=home.root, database_url=url)) for url in (None, postgres_url))
    config = Config()
    config.set_main_option("script_location", str(ROOT / "tithe/store/migrations"))
    with sqlite.connect() as source, postgres.begin() as target:
        target.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        config.attributes["connection"] = target
        command.upgrade(config, revision)
        for name in ("studies", "trials"):
            old, new = (sa.Table(name, sa.MetaData(), autoload_with=each) for each in (source, target))
            target.execute(new.insert(), source.execute(old.select()).mappings().all())
    opened = []
    for engine in (sqlite, postgres):
        migrate(engine)
        studies = listed(engine, "digits mlp")
        opened.append([(study, Store(engine).all_trials(study.id)) for study in studies])
        engine.dispose()
    assert opened[0] == opened[1] != []


def test_a_store_from_a_later_release_is_refused(upgraded):
    with upgraded.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(TitheError, match="later release"):
        migrate(upgraded)
