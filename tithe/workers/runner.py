"""Runs a study's jobs one after another in a worker process, with the data loaded once."""

import io
import math
import os
import resource
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tithe.data.dataset import Rules
from tithe.data.device import DeviceData, DeviceSplit
from tithe.errors import TitheError
from tithe.models.catalog import BUILTIN_MODELS
from tithe.records.jobs import CHECKPOINTS, Job
from tithe.records.measurements import Measurement
from tithe.records.studies import MAX_CLASSES_COUNTED
from tithe.records.trials import Failure, Outcome, TrialState
from tithe.seeding import derive_seed
from tithe.selectors.base import Solver
from tithe.selectors.baselines import Full
from tithe.settings import Home
from tithe.spec import StudySpec
from tithe.spec.search import ConfigSearch, DartsPtSearch
from tithe.store.files import STAGED, Files
from tithe.user_code import explain, find_function
from tithe.workers.baseline import constant_score
from tithe.workers.class_shares import ClassShares
from tithe.workers.export import write_model
from tithe.workers.harness import DivergedError
from tithe.workers.hooks import Hooks
from tithe.workers.pretraining import Pretraining
from tithe.workers.refusals import RefusedError, UnusableModelError
from tithe.workers.study_checks import check_keys_are_read, check_task, variations
from tithe.workers.study_data import load_splits
from tithe.workers.trainables.darts_pt import DartsPt
from tithe.workers.trainables.training import Recipe, Training
from tithe.workers.tuning import claim_device, prepare_process

PROGRESS_SECONDS = 15.0
CHECKED_ROWS = 32  # on which the exported model is compared with the trained one
UNVERIFIED = "unverified"  # the folder for a model that failed that comparison

Run = Training | DartsPt


class StorageError(TitheError):
    pass


class DeadlineError(Exception):
    pass


class TrialTimeError(TitheError):
    pass


FAILURES: dict[type[BaseException], Failure] = {
    DivergedError: Failure.DIVERGED,
    TrialTimeError: Failure.TIMEOUT,
    StorageError: Failure.FATAL,
    RefusedError: Failure.FATAL,
}


class JobRunner:
    def __init__(
        self,
        spec: StudySpec,
        home: Home,
        files: Files,
        study_id: str,
        gpus: float,
        fingerprint: str | None = None,
    ) -> None:
        prepare_process(threads=spec.resources.cpus)
        splits = load_splits(spec, home, study_id, fingerprint)
        self.fingerprint = splits.fingerprint
        self._spec = spec
        self._files = files
        self._data = DeviceData(splits, claim_device(gpus))
        rows = splits.train.rows[np.linspace(0, len(splits.train.rows) - 1, CHECKED_ROWS).astype(np.int64)]
        self._raw_sample = torch.from_numpy(splits.train.examples.inputs[rows])
        self._checked = False
        self._baselines: dict[DeviceSplit, float | None] = {}

    def run(
        self,
        job: Job,
        solver: Solver,
        threads: Callable[[], int] | None = None,
    ) -> Outcome:
        """A failure is an outcome too: raising would cost the worker a restart.

        `threads` is asked before each epoch how many the job may use.
        """
        outcome: dict[str, Any] = {"started_at": datetime.now(UTC)}
        started = time.perf_counter()
        run = None
        try:
            self._check_study()
            run = self._begin(job, solver)
            if job.action != "measure":
                self._train(job, run, threads)
            outcome |= self._test(job, run) if job.action == "test" else self._validate(job, run)
        except DeadlineError:
            outcome["state"] = TrialState.CANCELLED
        except (Exception, SystemExit) as error:  # user code may raise anything
            failure = FAILURES.get(type(error), Failure.EXCEPTION)
            outcome |= {"state": TrialState.FAILED, "error": explain(error), "failure": failure}
        torch.set_num_threads(self._spec.resources.cpus)
        if run is not None:
            outcome |= self._facts(run)
        return Outcome(**outcome, seconds=time.perf_counter() - started)

    def _check_study(self) -> None:
        if self._checked:
            return
        check_task(self._spec, self._data.info)
        try:
            check_keys_are_read(self._spec)
        except RefusedError:
            if (
                self._data.info.rules != Rules.LEGACY and not self._has_trained()
            ):  # an earlier release let it begin, so it may go on
                raise
        self._checked = True

    def _has_trained(self) -> bool:
        return any(name.endswith(".pt") for name in self._files.names(CHECKPOINTS))

    def _begin(self, job: Job, solver: Solver) -> Run:
        """Build the run and restore its checkpoint. Refuse the study if no configuration is usable."""
        try:
            run = self._build(job, solver)
        except UnusableModelError as error:
            others = (replace(job, config=config) for config in variations(self._spec, job.config))
            if self._has_trained() or any(self._builds(other, solver) for other in others):
                raise
            raise RefusedError(f"{self._spec.network}: {error}") from None
        # The job may have ended before, with nobody left to record it.
        checkpoints = (self._read(name) for name in (job.save_to, job.progress, job.load_from) if name)
        if checkpoint := next(filter(None, checkpoints), None):
            # A user's state may hold any object. Their code, which runs here, is kept in the same storage.
            plain = self._spec.network in BUILTIN_MODELS and not self._spec.hooks.optimizer
            run.restore(torch.load(io.BytesIO(checkpoint), map_location="cpu", weights_only=plain))
        return run

    def _builds(self, job: Job, solver: Solver) -> bool:
        with suppress(Exception):
            self._build(job, solver)
            return True
        return False

    def _build(self, job: Job, solver: Solver) -> Run:
        spec, search = self._spec, self._spec.search
        functions = dict(spec.hooks) | {"metric": spec.objective if ":" in spec.objective else None}
        recipe = Recipe(
            model=spec.network,
            config=job.config,
            selector=spec.subset.build() if job.phase == "search" else Full(),
            total_epochs=math.ceil(job.max_epochs),
            seed=derive_seed(spec.seed, "configuration", job.config_id),
            selection_seed=spec.seed,
            class_shares=self._class_shares(job),
            augment=spec.data.augment or (),
            precision="float32"
            if job.action == "test"
            else spec.resources.precision,  # as the exported model runs
            hooks=Hooks(
                **{name: find_function(path) for name, path in functions.items() if path},
                last_layer=spec.last_layer,
            ),
        )
        if job.phase == "playoff":  # augmentation only slows so short a training
            return Training(replace(recipe, augment=()), self._data, solver)
        if job.phase == "final":
            final = spec.final
            fields: dict[str, Any] = dict(final.pretrain or {}) | {"epochs": final.pretraining_epochs}
            pretraining = Pretraining(**fields)
            return Training(
                replace(recipe, total_epochs=final.total_epochs, pretraining=pretraining), self._data, solver
            )
        if isinstance(search, DartsPtSearch):
            return DartsPt(replace(recipe, model=search.space, config=search.method()), self._data, solver)
        recipe = replace(recipe, first_rung=math.ceil(search.min_epochs or 1))
        return Training(recipe, self._data, solver)

    def _class_shares(self, job: Job) -> ClassShares | None:
        if self._spec.objective == "balanced-accuracy" and self._data.info.rules != Rules.LEGACY:
            return "even"
        return "guide" if job.phase != "search" and getattr(self._spec.subset, "check", False) else None

    def _train(self, job: Job, run: Run, threads: Callable[[], int] | None) -> None:
        started = saved_at = time.monotonic()
        while not (run.finished if isinstance(run, DartsPt) else run.epoch >= job.epochs):
            if time.monotonic() - saved_at >= PROGRESS_SECONDS:
                self._save(run, job.progress)
                saved_at = time.monotonic()
            if job.deadline and time.time() >= job.deadline:
                if run.epoch > job.start_epoch:
                    self._save(run, job.progress)
                raise DeadlineError
            if job.time_limit and time.monotonic() - started >= job.time_limit:
                raise TrialTimeError(f"stopped after limits.trial_time ({job.time_limit:g} s)")
            if threads:
                torch.set_num_threads(
                    max(self._spec.resources.cpus, min(threads(), run.harness.useful_threads))
                )
            run.advance() if isinstance(run, DartsPt) else run.advance(math.ceil(job.epochs))

    def _validate(self, job: Job, run: Run) -> dict[str, Any]:
        started = time.perf_counter()
        with _evaluating(run):
            scores = run.harness.evaluate(self._data.validation)
        outcome: dict[str, Any] = {
            "measurements": [self._measurement(run, scores)],
            "validation_seconds": time.perf_counter() - started,
            "architecture": run.architecture,
            "baseline": self._baseline(run, self._data.validation),
        }
        if self._sizes_the_final(job):
            outcome["useful_threads"] = run.harness.useful_threads
        if job.action == "train":
            self._save(run, job.save_to)
        return outcome | (
            {"decisions": run.decisions, "alpha": run.alpha} if isinstance(run, DartsPt) else {}
        )

    def _sizes_the_final(self, job: Job) -> bool:
        spec = self._spec
        longest = isinstance(spec.search, ConfigSearch) and job.epochs == spec.search.max_epochs
        return longest and (job.phase, spec.final.top, self._data.device.type) == ("search", "auto", "cpu")

    def _test(self, job: Job, run: Run) -> dict[str, Any]:
        with _evaluating(run), tempfile.TemporaryDirectory() as scratch:
            scores, form = run.harness.evaluate(self._data.test), run.harness.behaviour.form
            baseline = self._baseline(run, self._data.test)
            fault = write_model(
                Path(scratch),
                run.model,
                form,
                self._spec.network,
                job.config,
                self._data.info,
                self._raw_sample,
            )
            run.model.to(self._data.device)  # where its optimiser's state is
            folder = UNVERIFIED if fault else STAGED
            self._files.delete_folder(folder)
            for path in Path(scratch).iterdir():
                self._write(f"{folder}/{path.name}", path.read_bytes())
        if fault:
            raise TitheError(
                "its export does not predict as the trained model does. The weights are in the study's "
                f"storage, under {UNVERIFIED}/. The cause: {fault}"
            )
        return {"measurements": [self._measurement(run, scores)], "baseline": baseline}

    def _measurement(self, run: Run, scores: Any) -> Measurement:
        objective = self._spec.objective
        return Measurement(scores.metrics | {"loss": scores.loss, objective: scores.of(objective)}, run.epoch)

    def _baseline(self, run: Run, split: DeviceSplit) -> float | None:
        if split not in self._baselines:
            self._baselines[split] = constant_score(run.harness, split, self._spec.objective)
        return self._baselines[split]

    def _facts(self, run: Run) -> dict[str, Any]:
        peak, info = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, self._data.info
        facts: dict[str, Any] = {
            "selection_seconds": run.subset.clock.seconds,
            "training_seconds": run.clock.seconds,
        }
        facts["worker"] = {
            "node": socket.gethostname(),
            "pid": os.getpid(),
            "device": self._data.device.type,
            "precision": run.harness.precision,
            "peak_memory_bytes": peak if sys.platform == "darwin" else peak * 1024,
        }
        if info.task == "classification" and info.classes <= MAX_CLASSES_COUNTED:
            facts["subset_classes"] = run.subset.class_rows.tolist()
        if isinstance(run, Training):
            facts |= {"parameters": run.parameters, "q": run.q, "pretraining": run.pretraining_facts}
        return facts

    def _save(self, run: Run, name: str) -> None:
        file = io.BytesIO()
        torch.save(run.state(), file)
        self._write(name, file.getvalue())

    def _read(self, name: str) -> bytes | None:
        try:
            return self._files.read(name)
        except OSError as error:
            raise StorageError(f"{name} cannot be read from the study's storage: {error}") from None

    def _write(self, name: str, content: bytes) -> None:
        try:
            self._files.write(name, content)
        except OSError as error:
            raise StorageError(
                f"{name} cannot be written to the study's storage: {error.strerror or error}"
            ) from None


def _evaluating(run: Run) -> AbstractContextManager[None]:
    return run.evaluating() if isinstance(run, Training) else nullcontext()
