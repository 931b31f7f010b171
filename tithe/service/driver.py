"""The Ray job that runs one study: Ray Tune, fed by the conductor."""

import argparse
import logging
import os
import sys
import tempfile
import time
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher

from tithe.errors import TitheError
from tithe.results import Summary
from tithe.selectors.actor import start_selection_actor
from tithe.service.conductor import Conductor
from tithe.service.journal import Journal, SupersededError
from tithe.service.schema import connect
from tithe.service.store import NotFoundError, Store
from tithe.settings import Home, Settings
from tithe.spec import StudySpec
from tithe.workers.jobs import Job, load_splits
from tithe.workers.trial import TitheTrial

logger = logging.getLogger("tithe.driver")

CLOCK_IN_SECONDS = 1.0
SELECTIONS_AT_ONCE = 4
TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the store is the record
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # and the journal is the checkpoint
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the conductor keeps to the study's slots
    "TUNE_WARN_THRESHOLD_S": "60",
    "RAY_AIR_NEW_OUTPUT": "0",  # it prints a banner whatever the verbosity
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


class ConductorSearcher(Searcher):
    def __init__(self, conductor: Conductor, journal: Journal) -> None:
        super().__init__()
        self._conductor = conductor
        self._journal = journal
        self._jobs: dict[str, Job] = {}
        self._clocked_at = -CLOCK_IN_SECONDS

    def suggest(self, trial_id: str) -> Any:
        if time.monotonic() - self._clocked_at >= CLOCK_IN_SECONDS:
            self._conductor.slots, self._clocked_at = self._journal.clock_in(), time.monotonic()
        if job := self._conductor.next_job():
            self._jobs[trial_id] = job
            return {"job": job}
        return Searcher.FINISHED if self._conductor.idle else None

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        self._conductor.record(
            self._jobs.pop(trial_id), dict(result["outcome"]) if result and not error else None
        )

    def save(self, checkpoint_path: str) -> None:
        """The journal already holds it all."""

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for a restore that never happens."""
        return {}


def run_tune(searcher: Searcher, spec: StudySpec, home: Home, gpus: float, study_id: str) -> None:
    trainable = tune.with_parameters(TitheTrial, spec=spec.model_dump_json(), home=home, gpus=gpus)
    with tempfile.TemporaryDirectory(
        prefix="tithe-tune-", dir=ray.get_runtime_context().get_temp_dir()
    ) as scratch:
        tune.Tuner(
            tune.with_resources(trainable, {"cpu": spec.resources.cpus, "gpu": gpus}),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=study_id,
                storage_path=scratch,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()


def run_study(study_id: str, attempt: int, gpus: float) -> bool:
    """Whether the study succeeded."""
    home = Settings().paths
    engine = connect(home)
    store, journal = Store(engine), Journal(engine, study_id, attempt)
    study = store.get(study_id)
    spec = StudySpec.model_validate(study.spec)
    deadline = spec.limits.time and time.time() + spec.limits.time - study.cost.wall_seconds
    logger.info("study %s (%s), attempt %d", study.id, study.name, attempt)
    try:
        load_splits(spec, home)  # bad data fails the study once, instead of every trial
        ray.init(address=os.environ["RAY_ADDRESS"], logging_level=logging.WARNING)
        _actor = start_selection_actor(SELECTIONS_AT_ONCE)  # it lives as long as this handle
        conductor = Conductor(spec, journal, home, deadline)
    except TitheError as error:
        logger.error("the study failed: %s", error)
        journal.finish(Summary.model_validate(dict(study)), str(error), None)
        return False
    run_tune(ConductorSearcher(conductor, journal), spec, home, gpus, study_id)
    conductor.finish()
    return store.get(study_id).state == "succeeded"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("study_id")
    parser.add_argument("attempt", type=int)
    parser.add_argument("gpus", type=float)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("tithe").setLevel(logging.INFO)
    os.environ.update(TUNE_SETTINGS)
    try:
        sys.exit(0 if run_study(**vars(parser.parse_args())) else 1)
    except (SupersededError, NotFoundError):
        logger.info("stopping: the study is no longer this driver's to run")


if __name__ == "__main__":
    main()
