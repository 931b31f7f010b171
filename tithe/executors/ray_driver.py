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
from tithe.masking import known_secrets
from tithe.settings import Settings
from tithe.store.schema import connect
from tithe.store.studies import NotFoundError, Store
from tithe.store.writer import StudyWriter, SupersededError
from tithe.study.driver import Launch, run_study

logger = logging.getLogger("tithe.driver")


def on_ray(launch: Launch) -> None:
    """Run the study on the job's Ray. Each worker gets a watchdog, and none of the store's credentials."""
    withheld = ("TITHE_DATABASE_URL", "PGPASSWORD") if launch.settings.database_url else ()
    workers = {
        # Without the second, a worker that is given no GPU sees all of its node's.
        "env_vars": dict.fromkeys(withheld, "") | {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1"},
        "worker_process_setup_hook": "tithe.executors.watchdog.start",
    }
    with contextlib.chdir(Path(__file__).parent):  # Ray puts the working folder on every worker's path
        ray.init(address=os.environ["RAY_ADDRESS"], logging_level=logging.WARNING, runtime_env=workers)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Ray's handler would log a cancel as a crash
    run_tune(launch)


def main() -> None:
    """Run the study that the command line names, and exit with 1 unless it was fulfilled."""
    parser = argparse.ArgumentParser()
    parser.add_argument("study_id")
    parser.add_argument("attempt", type=int)
    parser.add_argument("gpus", type=float)
    args, settings = parser.parse_args(), Settings()
    configure_logging(as_json=True, secrets=known_secrets())  # it runs no code that could add one
    mask_streams()
    gc.freeze()  # what the imports made never needs collecting
    store = Store(engine := connect(settings))
    try:
        try:
            writer = StudyWriter(engine, args.study_id, args.attempt)
            run_study(Launch(settings, store.get(args.study_id), writer, args.gpus), on_ray)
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
