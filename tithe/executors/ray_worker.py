"""The Ray Tune entry point: a worker, which runs the jobs that the loop gives out."""

import gc
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import ray
from ray import tune
from threadpoolctl import threadpool_limits

from tithe.errors import TitheError
from tithe.executors.ray_private import setproctitle
from tithe.executors.watchdog import limited_to
from tithe.logs import announce_trial, configure_worker
from tithe.records.jobs import Assignment, Job
from tithe.records.studies import Study
from tithe.records.trials import Failure, Outcome, TrialState
from tithe.selectors.actor import ActorSolver
from tithe.settings import Settings
from tithe.store.files import shared_files
from tithe.study.data import prepare_data
from tithe.user_code import explain
from tithe.workers.study_data import enter_code

if TYPE_CHECKING:
    from tithe.workers.runner import JobRunner

OVERTIME_SECONDS = 1  # past its time limit, to stop by itself and keep its worker
STOPPING_SECONDS = 5  # past the deadline, to save its progress


class TitheTrial(tune.Trainable):
    """A worker. It runs the jobs in each Tune trial's configuration or, given none, prepares the data."""

    def setup(self, config: dict[str, Any], *, study: Study) -> None:  # type: ignore[override]
        """Send this process's output to the study's log."""
        self._study = study
        self._runner: JobRunner | None = None
        configure_worker()
        if (cpus := study.plan["resources"]["cpus"]) > 1 and os.environ.get("OMP_NUM_THREADS") == str(cpus):
            threadpool_limits(cpus, "blas")  # a fork server loaded NumPy's with one thread

    def __repr__(self) -> str:
        """Ray's dashboard shows it, and asks only once."""
        return f"worker of {self._study.name} [{self._study.id}]" if hasattr(self, "_study") else "worker"

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Agree to run another trial."""
        return True

    def step(self) -> dict[str, Any]:
        """Run the jobs. With a time limit, first report being ready, to start the driver's clock."""
        if not (jobs := self.config["jobs"]):
            with limited_to(_seconds_until(self.config["deadline"])):
                return {"done": True, "data": prepare_data(self._study, Settings())}
        if outcome := self._prepare(jobs[0]):
            return {"done": True, "outcomes": [outcome] * len(jobs)}
        if jobs[0].time_limit and not self.iteration:
            return {"done": False}
        return {"done": True, "outcomes": self._run(jobs, self.config["actor"])}

    def _prepare(self, job: Job) -> Outcome | None:
        """An outcome if the job cannot begin."""
        announce_trial(job.trial)
        setproctitle(f"ray::TitheTrial trial {job.trial} of {self._study.id}")
        if job.deadline and time.time() >= job.deadline:
            return Outcome(state=TrialState.CANCELLED)
        try:
            if not self._runner:
                with limited_to(_seconds_until(job.deadline) + STOPPING_SECONDS):
                    self._runner = self._start()
        except (Exception, SystemExit) as error:  # on a new node, it calls the user's data function
            return Outcome.failed(Failure.FATAL, explain(error))
        return None

    def _run(self, jobs: list[Job], actor: int) -> list[Outcome]:
        assert self._runner
        solver, job = ActorSolver(actor), jobs[0]
        to_deadline = _seconds_until(job.deadline) + STOPPING_SECONDS
        with limited_to(min((job.time_limit or math.inf) + OVERTIME_SECONDS, to_deadline)):
            first, *others = self._runner.run_all(jobs, solver, self._threads(job))
        return [first.updated(selections=solver.calls, selection_actor=solver.answered_by), *others]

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

        self._assignment: Assignment = ray.get(self.config["assignment"])
        study, settings = self._assignment, Settings()
        settings.paths.create()
        files = shared_files(settings.storage_root, study.study_id)
        enter_code(study.plan, settings.paths, files)
        runner = JobRunner(study.plan, settings.paths, files, study.study_id, study.gpus, study.fingerprint)
        if runner.fingerprint != study.fingerprint:
            raise TitheError("a worker found other data than the study began with")
        return runner


def _seconds_until(deadline: float | None) -> float:
    return deadline - time.time() if deadline else math.inf


@contextmanager
def _without_collection() -> Iterator[None]:
    """What importing torch makes lives for ever, and each full collection would visit it all."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
