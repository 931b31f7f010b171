"""What a driver's writes cost, and that they stop with its launch. On SQLite and on PostgreSQL."""

import pytest
import sqlalchemy as sa

from tests.specs import spec_of
from tithe.records.jobs import Job
from tithe.records.trials import TrialState
from tithe.store import writer as writers
from tithe.store.studies import Store
from tithe.store.writer import StudyWriter, SupersededError


def trial(number, state=TrialState.RUNNING):
    return Job(number, "search", number, {}, "random", 1, 1).as_trial().updated(state=state)


@pytest.fixture
def launched(either_engine, monkeypatch):
    monkeypatch.setattr(writers, "CLOCK_SECONDS", 3600)
    store = Store(either_engine)
    study_id = store.add(spec_of(), "test").id
    store.launch(store.open_studies()[0], slots=1, crashes=2)
    return store, StudyWriter(either_engine, study_id, 1)


def test_a_trial_takes_one_statement_to_start_and_one_to_end(launched, monkeypatch):
    (store, writer), statements = launched, []
    writer.add(trial(0), None)
    assert store.open_studies()[0].crashes == 2
    writer.update(trial(0, TrialState.SUCCEEDED), None)
    (before,) = store.open_studies()
    sa.event.listen(store.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    writer.add(trial(1), None)
    writer.update(trial(1, TrialState.FAILED), None)
    assert (before.crashes, len(statements)) == (0, 2)
    assert writer.trials() == [trial(0, TrialState.SUCCEEDED), trial(1, TrialState.FAILED)]
    monkeypatch.setattr(writers, "CLOCK_SECONDS", 0)
    writer.add(trial(2), None)
    assert store.open_studies()[0].clocked_at > before.clocked_at


def test_a_cancelled_launch_neither_adds_nor_updates_a_trial(launched):
    store, writer = launched
    writer.add(trial(0), None)
    store.cancel(writer.study_id)
    for write, number in [(writer.update, 0), (writer.add, 1)]:
        with pytest.raises(SupersededError):
            write(trial(number).updated(seconds=1), None)
    assert writer.trials() == [trial(0)]
