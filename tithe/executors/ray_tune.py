"""Runs a study on Ray Tune, with one Tune trial for each worker."""

import os
import tempfile
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher

from tithe.executors.dispatch import Dispatcher, StudyOverError
from tithe.executors.ray_worker import TitheTrial
from tithe.study.driver import Launch

TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the store is the record
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # and the checkpoint
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the dispatcher keeps to the study's slots
    "TUNE_WARN_THRESHOLD_S": "60",
    "RAY_AIR_NEW_OUTPUT": "0",  # it prints a banner whatever the verbosity
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


class WorkerSearcher(Searcher):
    """Asks Tune for a trial when the study needs another worker. Tune calls it after every event."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.ending: Exception | None = None  # kept here, because Tune wraps what it catches
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        """Let the dispatcher take a step, and return a configuration if a worker is to start."""
        try:
            return {} if self._dispatcher.step() else None
        except Exception as error:
            self.ending = error
            raise

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Do nothing: the pool follows its workers."""

    def save(self, checkpoint_path: str) -> None:
        """Save nothing: the store already holds it all."""

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for a restore that never happens."""
        return {}


def run_tune(launch: Launch, trial: type = TitheTrial) -> None:
    """Run the study on Tune, until its ending is in the store."""
    os.environ.update(TUNE_SETTINGS)
    searcher, resources = WorkerSearcher(dispatcher := Dispatcher(launch)), launch.spec.resources
    group = tune.PlacementGroupFactory([{"CPU": resources.cpus, "GPU": launch.gpus}] * resources.workers)
    trainable = tune.with_resources(tune.with_parameters(trial, study=launch.study), group)
    trainable.__qualname__ = trial.__name__  # as Ray's dashboard shows it
    ray_folder = ray.get_runtime_context().get_temp_dir()
    with tempfile.TemporaryDirectory(prefix="tithe-tune-", dir=ray_folder) as scratch:
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=dispatcher.pool,
                num_samples=-1,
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
    if not isinstance(searcher.ending, StudyOverError):
        raise searcher.ending or RuntimeError("Ray Tune stopped before the study was over")
