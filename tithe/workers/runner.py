"""Runs a study's jobs one after another in a worker process, with the data loaded once."""

import os
import resource
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tithe.data.dataset import Rules
from tithe.data.device import DeviceData, DeviceSplit
from tithe.errors import TitheError
from tithe.models.catalog import BUILTIN_MODELS
from tithe.models.choices import Chosen, recording
from tithe.records.jobs import Job
from tithe.records.studies import MAX_CLASSES_COUNTED
from tithe.records.trials import Failure, Outcome, TrialState
from tithe.selectors.base import Solver
from tithe.settings import Home
from tithe.spec import StudySpec
from tithe.spec.choices import choices_of
from tithe.spec.lightning import lightning_data
from tithe.spec.search import ConfigSearch
from tithe.store.files import STAGED, Files
from tithe.user_code import explain, find_function
from tithe.workers.architecture_limits import measuring
from tithe.workers.baseline import constant_score
from tithe.workers.device_model import DeviceModel
from tithe.workers.errors import (
    DeadlineError,
    DivergedError,
    InfeasibleError,
    NoObjectiveError,
    RefusedError,
    StorageError,
    TrialTimeError,
    UnusableModelError,
)
from tithe.workers.export import write_model
from tithe.workers.free_threads import FreeThreads
from tithe.workers.job_files import JobFiles
from tithe.workers.job_setup import recipe_for, trainable_for
from tithe.workers.lightning_checks import check_keys_are_used
from tithe.workers.packs import run_together
from tithe.workers.ranks import ALONE, RankLostError, Ranks
from tithe.workers.study_checks import check_keys_are_read, check_task, variations
from tithe.workers.study_data import load_splits
from tithe.workers.study_metrics import check_metrics
from tithe.workers.trainables.data_parallel import useful_ranks
from tithe.workers.trial import Controls, TrialContext
from tithe.workers.tuning import claim_device, prepare_process

CHECKED_ROWS = 32  # on which the exported model is compared with the trained one
LENGTHS_CHECKED = 8  # rows that are also compared alone, where inputs differ in length
UNVERIFIED = "unverified"  # the folder for a model that failed that comparison
SHARED_TIMES = ("training_seconds", "selection_seconds", "validation_seconds")  # among a pack

FAILURES: dict[type[BaseException], Failure] = {
    DivergedError: Failure.DIVERGED,
    InfeasibleError: Failure.INFEASIBLE,
    TrialTimeError: Failure.TIMEOUT,
    RankLostError: Failure.DIED,
    StorageError: Failure.FATAL,
    RefusedError: Failure.FATAL,
}


class JobRunner:
    """Gives each job to its trainable, and turns what happens into an outcome."""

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
        self.fingerprint, self._spec, self._device = "", spec, claim_device(gpus)
        # A user's state may hold any object. Their code, which runs here, is kept in the same storage.
        built_in = spec.network in BUILTIN_MODELS and not (spec.hooks.optimizer or spec.train)
        self._files = JobFiles(files, weights_only=built_in)
        self._measuring = partial(measuring, spec, files=files)
        has_splits = spec.data and lightning_data(spec) != "datamodule"
        self._splits = load_splits(spec, home, study_id, fingerprint) if has_splits else None
        self._data: DeviceData | None = None
        if self._splits:
            self.fingerprint, self._data = self._splits.fingerprint, DeviceData(self._splits, self._device)
        self._rules = self._data.info.rules if self._data else None
        self._checked = False
        self._baselines: dict[DeviceSplit, float | None] = {}

    def run_all(
        self, jobs: list[Job], solver: Solver, threads: Callable[[], int] | None = None, ranks: Ranks = ALONE
    ) -> list[Outcome]:
        """Run the jobs that a worker was given together, and return their outcomes in order."""
        if len(jobs) == 1:
            return [self.run(jobs[0], solver, threads, ranks=ranks)]

        def member(job: Job, between_steps: Callable[[], None]) -> Outcome | None:
            with suppress(torch.OutOfMemoryError):
                outcome = self.run(job, solver, None, between_steps)
                shares = {name: getattr(outcome, name) / len(jobs) for name in SHARED_TIMES}
                return outcome.updated(pack=len(jobs), **shares)
            return None  # it may fit alone

        outcomes = run_together([partial(member, job) for job in jobs], self._device)
        return [outcome or self.run(job, solver) for job, outcome in zip(jobs, outcomes, strict=True)]

    def run(
        self,
        job: Job,
        solver: Solver,
        threads: Callable[[], int] | None = None,
        between_steps: Callable[[], None] | None = None,
        ranks: Ranks = ALONE,
    ) -> Outcome:
        """Run one job. A failure is an outcome too, since raising would cost the worker a restart.

        `threads` is asked now and then how many the job may use. Only a pack's member, which has
        `between_steps`, raises if it runs out of memory.
        """
        outcome: dict[str, Any] = {"started_at": datetime.now(UTC)}
        started, trial = time.perf_counter(), None
        try:
            self._check_study()
            self._check_lightning(job)
            trial = self._trial(job, solver, threads, ranks)
            trial.controls = replace(trial.controls, between_steps=between_steps)
            with recording(chosen := Chosen()):
                self._run_trainable(job, trial)
            if chosen and choices_of(self._spec):
                trial.facts["architecture"] = chosen
            if ranks.is_first:
                outcome |= self._results(job, trial)
        except DeadlineError:
            outcome["state"] = TrialState.CANCELLED
        except (Exception, SystemExit) as error:  # user code may raise anything
            if between_steps and isinstance(error, torch.OutOfMemoryError):
                raise
            failure = FAILURES.get(type(error), Failure.EXCEPTION)
            outcome |= {"state": TrialState.FAILED, "error": explain(error), "failure": failure}
        torch.set_num_threads(self._spec.resources.cpus)
        return Outcome(**outcome, **(_facts(trial) if trial else {}), seconds=time.perf_counter() - started)

    def useful_ranks(self, job: Job, one_node: bool) -> int:
        """Return how many processes could share a finalist's training."""
        if self._data and not (self._spec.train or lightning_data(self._spec)):
            with suppress(Exception, SystemExit):  # the job itself will say why
                return useful_ranks(recipe_for(self._spec, job, self._rules), self._data, one_node)
        return 1

    def _check_study(self) -> None:
        if self._checked:
            return
        if self._spec.train:
            try:
                find_function(self._spec.train)
            except (Exception, SystemExit) as error:
                raise RefusedError(f"train: {explain(error)}") from None
        elif self._data:
            check_task(self._spec, self._data.info)
        try:
            check_keys_are_read(self._spec)
        except RefusedError:  # unless an earlier release let it begin
            if self._rules != Rules.LEGACY and not self._files.has_checkpoints():
                raise
        self._checked = True

    def _check_lightning(self, job: Job) -> None:
        if lightning_data(self._spec) and not self._files.has_checkpoints():
            recipe = recipe_for(self._spec, job, self._rules)
            check_keys_are_used(self._spec, TrialContext(recipe, self._data or self._device))

    def _trial(
        self, job: Job, solver: Solver, threads: Callable[[], int] | None, ranks: Ranks
    ) -> TrialContext:
        controls = Controls(
            epochs=job.epochs,
            start_epoch=job.start_epoch,
            action=job.action,
            time_limit=job.time_limit,
            deadline=job.deadline,
            threads=FreeThreads(threads) if threads else None,
            save_progress=partial(self._files.save_checkpoint, job.progress),
            export=partial(self._export, job) if job.action == "test" else None,
            export_files=partial(self._files.replace_folder, STAGED) if job.action == "test" else None,
            **self._measuring(job, self._data),
        )
        data = self._data
        # A loop of the user's, or pretraining's selector, may still be using the guide rows.
        if data and job.phase == "final" and not (self._spec.train or self._spec.final.pretrain):
            data = data.for_final_training()
        trial = TrialContext(
            recipe_for(self._spec, job, self._rules), data or self._device, solver, controls, ranks
        )
        if checkpoint := self._files.latest_checkpoint(job):
            trial.load_state_dict(checkpoint)
        return trial

    def _run_trainable(self, job: Job, trial: TrialContext) -> None:
        """Run the job and save its checkpoint. Refuse the study if no configuration is usable."""
        try:
            trainable_for(self._spec, job, trial.ranks)(trial.recipe.config, trial)
        except NoObjectiveError as error:
            raise error if self._files.has_checkpoints() else RefusedError(str(error)) from None
        except UnusableModelError as error:
            others = (replace(job, config=config) for config in variations(self._spec, job.config))
            if self._files.has_checkpoints() or any(map(self._can_begin, others)):
                raise
            raise RefusedError(f"{self._spec.network}: {error}") from None
        if job.action == "train" and trial.ranks.is_first:
            self._files.save_checkpoint(job.save_to, trial.state_dict())

    def _can_begin(self, job: Job) -> bool:
        """Whether the job gets as far as its first epoch, where a deadline in the past stops it."""
        recipe = recipe_for(self._spec, job, self._rules)
        trial = TrialContext(recipe, self._data or self._device, controls=Controls(deadline=0))
        with suppress(Exception):
            try:
                trainable_for(self._spec, job)(recipe.config, trial)
            except DeadlineError:
                return True
        return False

    def _results(self, job: Job, trial: TrialContext) -> dict[str, Any]:
        check_metrics(self._spec, job, trial)
        results: dict[str, Any] = {"measurements": trial.measurements}
        if trial.subset:
            model, split = trial.subset.model, trial.held_out
            if split not in self._baselines:
                self._baselines[split] = constant_score(model, split, self._spec.objective)
            results["baseline"] = self._baselines[split]
            if self._sizes_the_final(job):
                results["useful_threads"] = model.useful_threads
        return results

    def _sizes_the_final(self, job: Job) -> bool:
        spec = self._spec
        longest = isinstance(spec.search, ConfigSearch) and job.epochs == spec.search.max_epochs
        return longest and (job.phase, spec.final.top, self._device.type) == ("search", "auto", "cpu")

    def _export(self, job: Job, model: DeviceModel, files: dict[str, bytes]) -> None:
        form, task, train = model.behaviour.form, model.scoring.task, model.data.train
        rows = np.linspace(0, train.sampled - 1, CHECKED_ROWS).astype(np.int64)
        alone = rows[: LENGTHS_CHECKED if task.info.is_padded else 1, None]
        samples = [train.raw(each) for each in (rows, *alone)]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            fault = write_model(folder, model.module, form, self._spec.network, job.config, task, samples)
            model.module.to(self._device)  # where its optimiser's state is
            files = files | {path.name: path.read_bytes() for path in folder.iterdir()}
            self._files.replace_folder(UNVERIFIED if fault else STAGED, files)
        if fault:
            raise TitheError(
                "its export does not predict as the trained model does. The weights are in the study's "
                f"storage, under {UNVERIFIED}/. The cause: {fault}"
            )


def _facts(trial: TrialContext) -> dict[str, Any]:
    """The outcome's fields that are known even if the job failed."""
    peak, subset = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, trial.subset
    facts = {"training_seconds": trial.training_seconds} | trial.facts
    facts["worker"] = {
        "node": socket.gethostname(),
        "pid": os.getpid(),
        "ranks": trial.ranks.size,
        "device": trial.device.type,
        "precision": subset.model.precision if subset else None,
        "peak_memory_bytes": peak if sys.platform == "darwin" else peak * 1024,
    }
    if subset:
        facts |= {"selection_seconds": subset.clock.seconds, "guide_difference": subset.guide_difference}
        if subset.model.scoring.task.has_classes and len(subset.class_rows) <= MAX_CLASSES_COUNTED:
            facts["subset_classes"] = subset.class_rows.tolist()
    return facts
