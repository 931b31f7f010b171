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
from tithe.spec.plan import Plan
from tithe.store.files import shared_files
from tithe.store.writer import StudyWriter, SupersededError
from tithe.study.data import describe_data, prepare_data
from tithe.study.loop import OVERDUE_SECONDS, StudyLoop
from tithe.user_code import explain

logger = logging.getLogger("tithe.driver")

Executor = Callable[[StudyLoop, StudyWriter, Assignment], None]


@contextmanager
def _giving_up(deadline: float | None, study: Study, writer: StudyWriter) -> Iterator[None]:
    """The user's data function may never return."""

    def give_up() -> None:
        try:
            writer.finish(study, "limits.time ran out while the data was being prepared", None)
        finally:
            os._exit(1)

    timer = threading.Timer(max((deadline or 0) - time.time(), 0) + OVERDUE_SECONDS, give_up)
    if deadline:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def run_study(settings: Settings, study: Study, writer: StudyWriter, gpus: float, execute: Executor) -> None:
    """Run the study until its ending is in the store."""
    plan, summary = Plan.model_validate(study.plan), Summary.model_validate(dict(study))
    deadline = plan.limits.time and time.time() + plan.limits.time - study.cost.wall_seconds
    logger.info("%s, launch %d", study.name, writer.attempt)
    try:  # bad data fails the study once, instead of every trial
        settings.paths.create()
        files = shared_files(settings.storage_root, study.id)
        with _giving_up(deadline, study, writer):
            plan, splits = prepare_data(study, settings.paths, files, gpus > 0)
        summary.data = describe_data(splits)
        for note in splits.notes:
            logger.info("%s", note)
        loop = StudyLoop(plan, writer, files, summary, deadline, gpus)
    except (SupersededError, sa.exc.SQLAlchemyError):
        raise
    except (Exception, SystemExit) as error:  # user code may raise anything
        logger.error("the %s failed: %s", "extension" if study.extension else "study", explain(error))
        writer.finish(study, explain(error), None)
        return
    summary.progress.phase = "starting"
    writer.heartbeat(summary, plan)
    execute(loop, writer, Assignment(study.id, plan, gpus, splits.fingerprint))
