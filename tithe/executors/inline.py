"""Runs a study in this process, with no Ray: for debuggers, profilers and bare GPU machines."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator

import torch

from tithe.errors import TitheError
from tithe.executors.job_log import JobLog
from tithe.logs import EntryFormatter, configure_logging
from tithe.masking import known_secrets
from tithe.selectors.base import LocalSolver
from tithe.settings import Settings
from tithe.spec import StudySpec
from tithe.store.files import STORAGE_MARKER, Files, study_files
from tithe.store.studies import Store
from tithe.store.writer import StudyWriter, SupersededError
from tithe.study.data import prepare_data
from tithe.study.driver import Launch, run_study
from tithe.workers.ranks import Ranks
from tithe.workers.rendezvous import Rendezvous
from tithe.workers.runner import JobRunner


def run_inline(store: Store, settings: Settings, study_id: str) -> None:
    """Launch a queued study, and run it until it has ended or been cancelled."""
    settings = settings.model_copy(update={"home": settings.paths.root})  # the user's code runs in its folder
    (queued,) = (study for study in store.open_studies() if study.id == study_id)
    spec, attempt = StudySpec.model_validate(queued.spec), queued.attempt + 1
    asked = settings.gpus if spec.resources.gpus == "auto" else spec.resources.gpus
    if asked == 0:  # as in a Ray worker, so that code which picks its own device takes the CPU
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    gpus = float(torch.cuda.is_available()) if asked is None else asked
    files = study_files(settings.storage_root, study_id)
    files.create()
    files.write(STORAGE_MARKER, b"")
    if store.launch(queued, slots=1, gpus=gpus):
        with (
            contextlib.chdir("."),
            contextlib.redirect_stdout(sys.stderr),  # stdout is for the command's answer
            _logging_to(files, study_id, attempt),
            contextlib.suppress(SupersededError),
        ):
            writer = StudyWriter(store.engine, study_id, attempt)
            run_study(Launch(settings, store.get(study_id), writer, gpus), run_jobs)


def run_jobs(launch: Launch) -> None:
    """Run the study's jobs in turn. Nothing can be killed here, so limits are checked between steps."""
    settings = launch.settings
    loop, study = launch.begin(prepare_data(launch.study, settings))
    files, solver = study_files(settings.storage_root, study.study_id), LocalSolver()
    try:
        runner = JobRunner(study.plan, settings.paths, files, study.study_id, study.gpus, study.fingerprint)
    except TitheError as error:
        loop.fail(str(error))
    # A loop that is written for several ranks needs a process group, so it gets one of a single rank.
    rendezvous = Rendezvous("127.0.0.1") if study.plan.resources.workers > 1 else None
    ranks = Ranks(rendezvous=rendezvous.address if rendezvous else None, own_gpu=study.gpus == 1)
    while jobs := loop.next_jobs():
        for job, outcome in zip(jobs, runner.run_all(jobs, solver, ranks=ranks), strict=True):
            loop.record(job, outcome)
    loop.finish()


@contextlib.contextmanager
def _logging_to(files: Files, study_id: str, attempt: int) -> Iterator[None]:
    """Show Tithe's log on the terminal, and keep it in the study's files."""
    log = JobLog(files, study_id, attempt, known_secrets())

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            log.add(EntryFormatter(as_json=True).format(record))

    configure_logging(as_json=False)
    logging.getLogger("tithe").addHandler(handler := Handler())
    try:
        yield
    finally:
        logging.getLogger("tithe").removeHandler(handler)
        log.save()
