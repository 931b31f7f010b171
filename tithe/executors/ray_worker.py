"""The Ray Tune entry point: one trial is one job, on an actor that is reused."""

import faulthandler
import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from tithe.errors import TitheError
from tithe.executors.ray_private import setproctitle
from tithe.logs import announce_trial, configure_logging, join_streams, mask_streams
from tithe.records.jobs import Assignment, Job
from tithe.records.trials import Failure, Outcome, TrialState
from tithe.selectors.actor import ActorSolver
from tithe.settings import Settings
from tithe.store.files import shared_files
from tithe.user_code import explain
from tithe.workers.study_data import enter_code

if TYPE_CHECKING:
    from tithe.workers.runner import JobRunner

STDERR = 2
STOPPING_SECONDS = 5  # past the deadline, to save its progress


class TitheTrial(tune.Trainable):
    def setup(self, config: dict[str, Any], *, assignment: Assignment) -> None:  # type: ignore[override]
        self._assignment = assignment
        self._runner: JobRunner | None = None
        join_streams()
        configure_logging(as_json=True)
        mask_streams()

    def __repr__(self) -> str:
        """Ray's dashboard shows it, and asks only once."""
        return (
            f"worker of {self._assignment.plan.name} [{self._assignment.study_id}]"
            if hasattr(self, "_assignment")
            else "worker"
        )

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        return {"done": True, "outcome": self._run(self.config["job"], self.config["actor"])}

    def _run(self, job: Job, actor: int) -> Outcome:
        announce_trial(job.trial)
        setproctitle(f"ray::TitheTrial trial {job.trial} of {self._assignment.study_id}")
        if job.deadline and time.time() >= job.deadline:
            return Outcome(state=TrialState.CANCELLED)
        try:
            if self._runner is None:
                self._runner = self._start()
            if job.time_limit:
                self._files.write(job.kill_time, str(time.time() + job.time_limit).encode())
        except Exception as error:
            return Outcome.failed(Failure.FATAL, explain(error))
        solver = ActorSolver(actor)
        with _watchdog(job):
            outcome = self._runner.run(job, solver, self._threads(job))
        return outcome.updated(selections=solver.calls, selection_actor=solver.answered_by)

    def _threads(self, job: Job) -> Callable[[], int] | None:
        """A finalist takes up its study's idle CPUs. Ray counts them by cluster, so only on a single node."""
        cpus = self._assignment.plan.resources.cpus
        if job.slots == 1 or self._assignment.gpus or sum(node["Alive"] for node in ray.nodes()) > 1:
            return None
        # Tune holds on to one idle worker's CPUs. The others' may go to a later study.
        return lambda: min(job.slots * cpus, 2 * cpus + int(ray.available_resources().get("CPU", 0)))

    def _start(self) -> "JobRunner":
        with _without_collection():
            import torch._dynamo  # noqa: F401 (the first optimiser would)

            from tithe.workers.runner import JobRunner  # torch, which the driver does without

        study, settings = self._assignment, Settings()
        settings.paths.create()
        self._files = shared_files(settings.storage_root, study.study_id)
        enter_code(study.plan, settings.paths, self._files)
        runner = JobRunner(
            study.plan, settings.paths, self._files, study.study_id, study.gpus, study.fingerprint
        )
        if runner.fingerprint != study.fingerprint:
            raise TitheError("a worker found other data than the study began with")
        return runner


@contextmanager
def _without_collection() -> Iterator[None]:
    """What importing torch makes lives for ever, and each full collection would visit it all."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _watchdog(job: Job) -> Iterator[None]:
    """It is written in C, so it ends the process even if the trial hangs while holding the GIL."""
    if limits := [
        limit
        for limit in (job.time_limit, job.deadline and job.deadline + STOPPING_SECONDS - time.time())
        if limit
    ]:
        faulthandler.dump_traceback_later(max(min(limits), 1e-3), file=STDERR, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
