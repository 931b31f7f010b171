"""Runs one study: readies its data, and hands its loop to an executor."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from tithe.records.jobs import Assignment
from tithe.records.studies import Study, Summary
from tithe.settings import Settings
from tithe.spec import StudySpec
from tithe.store.files import shared_files
from tithe.store.journal import Journal, SupersededError
from tithe.study.data import describe_data, prepare_data
from tithe.study.loop import OVERDUE_SECONDS, StudyLoop
from tithe.user_code import explain

logger = logging.getLogger("tithe.driver")

Executor = Callable[[StudyLoop, Journal, Assignment], None]


@contextmanager
def _giving_up(deadline: float | None, study: Study, journal: Journal) -> Iterator[None]:
    """The user's data function may never return."""

    def give_up() -> None:
        try:
            journal.finish(study, "limits.time ran out while the data was being prepared", None)
        finally:
            os._exit(1)

    timer = threading.Timer(max((deadline or 0) - time.time(), 0) + OVERDUE_SECONDS, give_up)
    if deadline:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def run_study(settings: Settings, study: Study, journal: Journal, gpus: float, execute: Executor) -> None:
    """Run the study until its ending is in the journal."""
    spec, summary = StudySpec.model_validate(study.spec), Summary.model_validate(dict(study))
    deadline = spec.limits.time and time.time() + spec.limits.time - study.cost.wall_seconds
    logger.info("%s, launch %d", study.name, journal.attempt)
    try:  # bad data fails the study once, instead of every trial
        settings.paths.create()
        files = shared_files(settings.storage_root, study.id)
        with _giving_up(deadline, study, journal):
            spec, splits = prepare_data(study, settings.paths)
        summary.data = describe_data(splits)
        for note in splits.notes:
            logger.info("%s", note)
        loop = StudyLoop(spec, journal, files, summary, deadline, gpus)
    except (SupersededError, sa.exc.SQLAlchemyError):
        raise
    except (Exception, SystemExit) as error:  # user code may raise anything
        logger.error("the %s failed: %s", "extension" if study.extension else "study", explain(error))
        journal.finish(study, explain(error), None)
        return
    summary.progress.phase = "starting"
    journal.heartbeat(summary, spec)
    execute(loop, journal, Assignment(study.id, spec, gpus, splits.fingerprint))
