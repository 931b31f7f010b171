"""The entry point of the Ray job that runs one study."""

import argparse
import contextlib
import gc
import logging
import os
import signal
import sqlite3
import sys
from pathlib import Path

import ray
import sqlalchemy as sa

from tithe.executors.ray_tune import run_tune
from tithe.logs import configure_logging, mask_streams
from tithe.records.jobs import Assignment
from tithe.settings import Settings
from tithe.store.schema import connect
from tithe.store.studies import NotFoundError, Store
from tithe.store.writer import StudyWriter, SupersededError
from tithe.study.driver import run_study
from tithe.study.loop import StudyLoop

logger = logging.getLogger("tithe.driver")


def on_ray(loop: StudyLoop, writer: StudyWriter, assignment: Assignment) -> None:
    """Join the job's cluster, and run the study's jobs on Ray Tune."""
    with contextlib.chdir(Path(__file__).parent):  # Ray puts the working folder on every worker's path
        ray.init(address=os.environ["RAY_ADDRESS"], logging_level=logging.WARNING)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Ray's handler would log a cancel as a crash
    run_tune(loop, writer, assignment)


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
                settings,
                store.get(args.study_id),
                StudyWriter(engine, args.study_id, args.attempt),
                args.gpus,
                on_ray,
            )
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_FULL:
                raise  # the launcher tries again
            settings.paths.release_space()
            store.fail(args.study_id, args.attempt, f"No space left on the store's disk: {error.orig}")
        sys.exit(0 if store.get(args.study_id).fulfilled else 1)
    except (SupersededError, NotFoundError):
        logger.info("stopping: the study is no longer this driver's to run")


if __name__ == "__main__":
    main()
