"""The Ray job that runs one study: it readies the data, and sets Ray Tune going with the conductor."""

import argparse
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import ray
import sqlalchemy as sa

from tithe.logs import configure_logging, mask_streams
from tithe.results import Study, Summary
from tithe.service.conductor import OVERDUE_SECONDS, Conductor
from tithe.service.journal import Journal, SupersededError
from tithe.service.schema import connect
from tithe.service.store import NotFoundError, Store
from tithe.service.study_data import describe_data, prepare_data
from tithe.service.tuner import run_tune
from tithe.settings import Settings
from tithe.spec import StudySpec
from tithe.user_code import explain
from tithe.workers.trial import Assignment, shared_files

logger = logging.getLogger("tithe.driver")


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


def run_study(settings: Settings, study: Study, journal: Journal, gpus: float) -> None:
    spec, summary = StudySpec.model_validate(study.spec), Summary.model_validate(dict(study))
    deadline = spec.limits.time and time.time() + spec.limits.time - study.cost.wall_seconds
    logger.info("%s, launch %d", study.name, journal.attempt)
    try:  # bad data fails the study once, instead of every trial
        settings.paths.create()
        files = shared_files(settings, study.id)
        with _giving_up(deadline, study, journal):
            spec, splits = prepare_data(study, settings.paths)
        summary.data = describe_data(splits)
        for note in splits.notes:
            logger.info("%s", note)
        conductor = Conductor(spec, journal, files, summary, deadline, gpus)
    except (SupersededError, sa.exc.SQLAlchemyError):
        raise
    except (Exception, SystemExit) as error:  # user code may raise anything
        logger.error("the %s failed: %s", "extension" if study.extension else "study", explain(error))
        journal.finish(study, explain(error), None)
        return
    summary.progress.phase = "starting"
    journal.clock_in(summary, spec)
    ray.init(address=os.environ["RAY_ADDRESS"], logging_level=logging.WARNING)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Ray's handler would log a cancel as a crash
    run_tune(conductor, journal, Assignment(study.id, spec, gpus, splits.fingerprint))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("study_id")
    parser.add_argument("attempt", type=int)
    parser.add_argument("gpus", type=float)
    args, settings = parser.parse_args(), Settings()
    configure_logging(as_json=True)
    mask_streams()
    gc.freeze()  # what the imports made never needs collecting
    store = Store(engine := connect(settings))
    try:
        try:
            run_study(
                settings, store.get(args.study_id), Journal(engine, args.study_id, args.attempt), args.gpus
            )
        except sa.exc.OperationalError as error:
            if "is full" not in str(error.orig):
                raise  # the launcher tries again
            settings.paths.release_space()
            store.fail(args.study_id, args.attempt, f"No space left on the store's disk: {error.orig}")
        sys.exit(0 if store.get(args.study_id).fulfilled else 1)
    except (SupersededError, NotFoundError):
        logger.info("stopping: the study is no longer this driver's to run")


if __name__ == "__main__":
    main()
