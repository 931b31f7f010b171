"""Runs a study's jobs one after another in a worker process, with the data loaded once."""

import os
import resource
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import torch

from tithe.data.device import DeviceData
from tithe.errors import TitheError
from tithe.files import replacing
from tithe.seeding import derive_seed
from tithe.selectors.base import Solver
from tithe.selectors.baselines import Full
from tithe.settings import Home
from tithe.spec import StudySpec
from tithe.spec.search import DartsPtSearch
from tithe.workers.darts_pt import DartsPt
from tithe.workers.jobs import Job, Outcome, load_splits
from tithe.workers.keeping import keep_model
from tithe.workers.training import Recipe, Training
from tithe.workers.tuning import claim_device, prepare_process

MOST_ERROR_CHARACTERS = 4000
PROGRESS_SECONDS = 15.0

Run = Training | DartsPt


class JobRunner:
    def __init__(self, spec: StudySpec, home: Home, gpus: float) -> None:
        prepare_process(threads=spec.resources.cpus)
        if spec.code:
            sys.path.insert(0, spec.code)
        self._spec = spec
        self._data = DeviceData(load_splits(spec, home), claim_device(gpus))

    def run(self, job: Job, solver: Solver) -> Outcome:
        """A failure is an outcome too: raising would cost the worker a restart."""
        outcome: Outcome = {"started_at": datetime.now(UTC)}
        started = time.perf_counter()
        run = None
        try:
            run = self._begin(job, solver)
            outcome |= self._test(job, run) if job.kind == "test" else self._train(job, run)
        except TitheError as error:
            outcome["error"] = str(error)
        except (Exception, SystemExit) as error:  # user code may raise anything
            headline = traceback.format_exception_only(error)[-1].strip()[:500]
            outcome["error"] = f"{headline}\n{traceback.format_exc()[-MOST_ERROR_CHARACTERS:]}"
        if run is not None:
            outcome |= {"selection_seconds": run.subset.seconds, "worker": self._worker(run)}
        return outcome | {"seconds": time.perf_counter() - started}

    def _begin(self, job: Job, solver: Solver) -> Run:
        spec, search = self._spec, self._spec.search
        recipe = Recipe(
            model=spec.network,
            config=job.config,
            selector=spec.subset.build() if job.kind == "search" else Full(),
            total_epochs=job.epochs,
            seed=derive_seed(spec.seed, "configuration", job.config_id),
            selection_seed=spec.seed,
            augment=()
            if job.kind == "playoff"
            else spec.data.augment or (),  # it only slows so short a training
            precision=spec.resources.precision,
        )
        run: Run
        if job.kind != "search":
            run = Training(recipe, self._data, solver)
        elif isinstance(search, DartsPtSearch):
            run = DartsPt(replace(recipe, model=search.space, config=search.method()), self._data, solver)
        else:
            run = Training(replace(recipe, total_epochs=search.max_epochs), self._data, solver)
        if checkpoint := job.progress if job.progress and job.progress.exists() else job.load_from:
            run.restore(torch.load(checkpoint, map_location="cpu", weights_only=True))
        return run

    def _train(self, job: Job, run: Run) -> Outcome:
        if isinstance(run, DartsPt):
            _advance(run, lambda: run.finished, job.progress)
            found: Outcome = {"architecture": run.architecture, "decisions": run.decisions}
        else:
            _advance(run, lambda: run.epoch >= job.epochs, job.progress)
            found = {"architecture": run.architecture}
        scores = run.harness.evaluate(self._data.validation)
        if job.save_to:
            _save(run, job.save_to)
        return found | {"validation_accuracy": scores.accuracy, "validation_loss": scores.loss}

    def _test(self, job: Job, run: Run) -> Outcome:
        assert job.save_to
        keep_model(run.model, self._spec.network, job.config, self._data.info, job.save_to)
        return {"test_accuracy": run.harness.evaluate(self._data.test).accuracy}

    def _worker(self, run: Run) -> dict[str, int | str]:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return {
            "pid": os.getpid(),
            "device": self._data.device.type,
            "precision": "bfloat16" if run.harness.bfloat16 else "float32",
            "peak_memory_bytes": peak if sys.platform == "darwin" else peak * 1024,
        }


def _advance(run: Run, finished: Callable[[], bool], progress: Path | None) -> None:
    saved_at = time.monotonic()
    while not finished():
        if progress and time.monotonic() - saved_at >= PROGRESS_SECONDS:
            _save(run, progress)
            saved_at = time.monotonic()
        run.advance()


def _save(run: Run, path: Path) -> None:
    with replacing(path) as scratch:
        torch.save(run.state(), scratch)
