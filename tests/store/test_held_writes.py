"""A driver's writes that share a commit."""

import pytest

from tests.specs import spec_of
from tithe.records.jobs import Job
from tithe.store import writer as writer_module
from tithe.store.studies import Store
from tithe.store.writer import StudyWriter, SupersededError


def test_held_trials_are_stored_by_the_blocks_end_unless_the_study_was_cancelled(either_engine, monkeypatch):
    def start(number, then=lambda: None):
        with writer.together():
            writer.add(Job(number, "search", number, {}, "random", 1, 1).as_trial(), None)
            assert len(writer.trials()) == number
            then()

    monkeypatch.setattr(writer_module, "CLOCK_SECONDS", 1e9)
    study_id = (store := Store(either_engine)).add(spec_of(), "test").id
    store.launch(store.open_studies()[0], slots=1)
    writer = StudyWriter(either_engine, study_id, 1)
    start(0)
    start(1, writer.heartbeat)
    with pytest.raises(ZeroDivisionError):
        start(2, lambda: 1 / 0)
    with pytest.raises(SupersededError):
        start(3, lambda: store.cancel(study_id))
    assert [trial.number for trial in writer.trials()] == [0, 1, 2]
