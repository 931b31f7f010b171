"""Ray Tune, fed by the loop through one Searcher."""

import logging
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher

from tithe.executors.ray_private import keep_idle_workers
from tithe.executors.ray_worker import TitheTrial
from tithe.records.jobs import Assignment, Job
from tithe.records.trials import Failure, Outcome
from tithe.selectors.actor import ActorPool
from tithe.store.writer import StudyWriter
from tithe.study.loop import StudyLoop

HEARTBEAT_SECONDS = 1.0
TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the store is the record
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # and the checkpoint
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the loop keeps to the study's slots
    "TUNE_WARN_THRESHOLD_S": "60",
    "RAY_AIR_NEW_OUTPUT": "0",  # it prints a banner whatever the verbosity
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


class _OverError(Exception):
    """The only way to make Tune give up trials that are still running or waiting."""


class LoopSearcher(Searcher):
    def __init__(self, loop: StudyLoop, writer: StudyWriter) -> None:
        super().__init__()
        self.ending: Exception | None = None  # kept here, because Tune wraps or swallows what it catches
        self._loop = loop
        self._writer = writer
        self._actors = ActorPool(writer.study_id)
        self._jobs: dict[str, Job] = {}
        self._clocked_at = -HEARTBEAT_SECONDS

    def suggest(self, trial_id: str) -> Any:
        self._guarded(lambda: self._find_job(trial_id))
        if isinstance(self.ending, _OverError) and not self._jobs:
            return Searcher.FINISHED
        if self.ending:
            raise _OverError
        return (
            {"job": self._jobs[trial_id], "actor": self._actors.next_member()}
            if trial_id in self._jobs
            else None
        )

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if job := self._jobs.pop(trial_id, None):
            outcome = result["outcome"] if result and not error else Outcome.failed(Failure.DIED, "")
            self._guarded(lambda: self._loop.record(job, outcome))

    def idle_slots(self) -> int:
        """Those that may soon have a job. Once finalists are training, none will."""
        if any(job.phase == "final" for job in self._jobs.values()):
            return 0
        return max(self._loop.slots - len(self._jobs), 0)

    def _find_job(self, trial_id: str) -> None:
        if time.monotonic() - self._clocked_at >= HEARTBEAT_SECONDS:
            self._loop.slots, self._clocked_at = self._writer.heartbeat(), time.monotonic()
            self._actors.grow(len(self._jobs))
        if job := self._loop.next_job():
            self._jobs[trial_id] = job
        elif self._loop.over:
            self._loop.finish()
            raise _OverError

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            if not self.ending:
                action()
        except Exception as error:
            self.ending = error

    def save(self, checkpoint_path: str) -> None:
        """The store already holds it all."""

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for a restore that never happens."""
        return {}


def run_tune(loop: StudyLoop, writer: StudyWriter, assignment: Assignment, trial: type = TitheTrial) -> None:
    """Returns once the study's ending is in the store."""
    os.environ.update(TUNE_SETTINGS)
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)  # it misses the loggers that are off
    searcher = LoopSearcher(loop, writer)
    keep_idle_workers(searcher.idle_slots)
    resources = {"cpu": assignment.plan.resources.cpus, "gpu": assignment.gpus}
    trainable = tune.with_resources(tune.with_parameters(trial, assignment=assignment), resources)
    trainable.__qualname__ = trial.__name__  # as Ray's dashboard shows it
    ray_folder = ray.get_runtime_context().get_temp_dir()
    with tempfile.TemporaryDirectory(prefix="tithe-tune-", dir=ray_folder) as scratch:
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=assignment.study_id,
                storage_path=scratch,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except Exception:
            if not searcher.ending:
                raise
    if not isinstance(searcher.ending, _OverError):
        raise searcher.ending or RuntimeError("Ray Tune stopped before the study was over")
