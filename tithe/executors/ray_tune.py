"""Ray Tune, fed by the loop through one Searcher."""

import logging
import math
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher

from tithe.executors.ray_private import keep_idle_workers, let_workers_start
from tithe.executors.ray_worker import STOPPING_SECONDS, TitheTrial
from tithe.executors.watchdog import HEARTBEAT_SECONDS
from tithe.records.jobs import Job
from tithe.records.trials import Failure, Outcome
from tithe.selectors.actor import ActorPool
from tithe.study.data import PreparedData
from tithe.study.driver import Launch, StartError
from tithe.study.loop import DIED_TOO_OFTEN, RETRIES, StudyLoop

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
    """Gives Tune the loop's jobs as configurations, and the loop their outcomes.

    Tune's first trial prepares the data instead, so the worker that it starts goes on to train.
    """

    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.ending: Exception | None = None  # kept here, because Tune wraps or swallows what it catches
        self._launch = launch
        self._loop: StudyLoop | None = None  # once the data is prepared
        self._assignment: Any = None  # in Ray's object store, since Tune copies and prints configurations
        self._preparing = False
        self._deaths = 0  # while preparing
        self._actors = ActorPool(launch.study.id)
        self._jobs: dict[str, list[Job]] = {}
        self._time_up_at: dict[str, float] = {}
        self._slots, self._clocked_at = 1, -HEARTBEAT_SECONDS

    def suggest(self, trial_id: str) -> Any:
        """The next job as a configuration, or None if there is none now."""
        config = self._guarded(lambda: self._next_config(trial_id))
        if self.ending and not (self._jobs or self._preparing):
            return Searcher.FINISHED
        if self.ending:
            raise _OverError
        return config

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """Start the clock of a job whose worker is ready."""
        if (jobs := self._jobs.get(trial_id)) and jobs[0].time_limit:
            self._time_up_at.setdefault(trial_id, time.monotonic() + jobs[0].time_limit)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        """Record a job's outcome. A worker that died past the job's time limit was killed for it."""
        if not (loop := self._loop):
            self._preparing = False
            self._guarded(lambda: self._begin(result["data"] if result and not error else None))
            return
        time_is_up = time.monotonic() >= self._time_up_at.pop(trial_id, math.inf)
        if not (jobs := self._jobs.pop(trial_id, None)):
            return
        if result and not error:
            outcomes = result["outcomes"]
        elif time_is_up:
            reason = f"killed after limits.trial_time ({jobs[0].time_limit:g} s); the log shows where"
            outcomes = [Outcome.failed(Failure.TIMEOUT, reason)] * len(jobs)
        else:
            outcomes = [Outcome.failed(Failure.DIED, "")] * len(jobs)
        for job, outcome in zip(jobs, outcomes, strict=True):
            self._guarded(partial(loop.record, job, outcome))

    def idle_slots(self) -> int:
        """Count the idle slots that may soon have a job. Once finalists are training, none will."""
        if any(jobs[0].phase == "final" for jobs in self._jobs.values()):
            return 0
        return max(self._slots - len(self._jobs), 0)

    def _next_config(self, trial_id: str) -> dict[str, Any] | None:
        if time.monotonic() - self._clocked_at >= HEARTBEAT_SECONDS:
            self._slots, self._clocked_at = self._launch.writer.heartbeat(), time.monotonic()
            self._actors.grow(len(self._jobs))
        if not self._loop:
            return self._preparation()
        self._loop.slots = self._slots
        if jobs := self._loop.next_jobs():
            self._jobs[trial_id] = jobs
            return {"jobs": jobs, "actor": self._actors.next_member(), "assignment": self._assignment}
        if self._loop.over:
            self._loop.finish()
            raise _OverError
        return None

    def _preparation(self) -> dict[str, Any] | None:
        deadline = self._launch.data_deadline
        if deadline and time.time() >= deadline + STOPPING_SECONDS * self._preparing:
            raise StartError("limits.time ran out while the data was being prepared")
        if self._preparing:
            return None
        self._preparing = True
        return {"jobs": [], "deadline": deadline}

    def _begin(self, data: PreparedData | str | None) -> None:
        if data is not None:
            self._loop, assignment = self._launch.begin(data)
            self._assignment = ray.put(assignment)
        elif self._deaths < RETRIES:
            self._deaths += 1
        else:
            raise StartError(f"preparing the data, {DIED_TOO_OFTEN}")

    def _guarded(self, action: Callable[[], Any]) -> Any:
        try:
            return None if self.ending else action()
        except Exception as error:
            self.ending = error
            return None

    def save(self, checkpoint_path: str) -> None:
        """Save nothing: the store already holds it all."""

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for a restore that never happens."""
        return {}


def run_tune(launch: Launch, trial: type = TitheTrial) -> None:
    """Run the study on Tune, until its ending is in the store."""
    os.environ.update(TUNE_SETTINGS)
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)  # it misses the loggers that are off
    searcher = LoopSearcher(launch)
    keep_idle_workers(searcher.idle_slots)
    let_workers_start()
    resources = {"cpu": launch.spec.resources.cpus, "gpu": launch.gpus}
    trainable = tune.with_resources(tune.with_parameters(trial, study=launch.study), resources)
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
                name=launch.study.id,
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
