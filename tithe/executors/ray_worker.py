"""A worker's processes: Ray Tune's Trainable and, with `resources.workers`, the other ranks beside it."""

import gc
import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import ray
from ray import tune
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from threadpoolctl import threadpool_limits

from tithe.errors import TitheError
from tithe.executors.ray_private import setproctitle
from tithe.executors.watchdog import limited_to
from tithe.garbage import without_collection
from tithe.logs import announce_trial, configure_worker
from tithe.records.jobs import Assignment, Job
from tithe.records.studies import Study
from tithe.records.trials import Failure, Outcome
from tithe.selectors.actor import ActorSolver
from tithe.selectors.base import LocalSolver
from tithe.settings import Settings
from tithe.store.files import shared_files
from tithe.study.data import PreparedData, prepare_data
from tithe.user_code import explain
from tithe.workers.study_data import enter_code

if TYPE_CHECKING:
    from tithe.workers.runner import JobRunner

OVERTIME_SECONDS = 1  # past its time limit, to stop by itself and keep its worker
STOPPING_SECONDS = 5  # past the deadline, to save its progress


@dataclass(frozen=True, repr=False)  # Tune formats every result for its debug log
class Reply:
    """What a call to a rank returns. Each kind of call fills in its own fields."""

    outcomes: Sequence[Outcome] = ()
    usable: bool = True  # whether the process can take another job
    data: PreparedData | str | None = None
    useful_ranks: int = 1
    node: str = ""
    ranks: Sequence[Any] = ()  # the handles of the worker's processes

    @property
    def failure(self) -> Outcome | None:
        """An outcome that failed by itself, and not because another rank did."""
        return next((each for each in self.outcomes if each.failure not in (None, Failure.DIED)), None)


class Rank:
    """One process that trains. It loads the study's data once, and then runs job after job."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._runner: JobRunner | None = None
        configure_worker()
        if (cpus := study.plan["resources"]["cpus"]) > 1 and os.environ.get("OMP_NUM_THREADS") == str(cpus):
            threadpool_limits(cpus, "blas")  # a fork server loaded NumPy's with one thread

    def __repr__(self) -> str:
        """Ray's dashboard shows it, and asks only once."""
        return f"worker of {self._study.name} [{self._study.id}]" if hasattr(self, "_study") else "worker"

    def load(self, assignment: Assignment, jobs: list[Job]) -> Reply:
        """Get ready for these jobs. They have outcomes if that fails."""
        self._announce(jobs[0])
        try:
            if not self._runner:
                with limited_to(_seconds_until(jobs[0].deadline) + STOPPING_SECONDS):
                    self._assignment, self._runner = assignment, _new_runner(assignment)
        except (Exception, SystemExit) as error:  # on a new node, it calls the user's data function
            return Reply([Outcome.failed(Failure.FATAL, explain(error))] * len(jobs))
        return Reply()

    def size(self, job: Job) -> Reply:
        """Find how many processes could share a finalist's training."""
        from tithe.workers.tuning import device_is_usable

        assert self._runner
        self._announce(job)
        kind = "GPU" if self._assignment.gpus else "CPU"
        one_node = sum(node["Alive"] and kind in node["Resources"] for node in ray.nodes()) == 1
        with limited_to(_seconds_allowed(job)):
            return Reply(useful_ranks=self._runner.useful_ranks(job, one_node), usable=device_is_usable())

    def run(
        self, jobs: list[Job], actor: int | None, rank: int = 0, size: int = 1, rendezvous: str | None = None
    ) -> Reply:
        """Run the jobs, as one of the `size` ranks that meet at the rendezvous."""
        from tithe.workers.ranks import Ranks
        from tithe.workers.tuning import device_is_usable

        assert self._runner
        solver, job = LocalSolver() if actor is None else ActorSolver(actor), jobs[0]
        self._announce(job, f", rank {rank}" if rendezvous else "")
        host = ray.util.get_node_ip_address()
        ranks = Ranks(rank, size, rendezvous, host, own_gpu=self._assignment.gpus == 1)
        with limited_to(_seconds_allowed(job)):
            threads = None if rendezvous else self._threads(job)
            first, *others = self._runner.run_all(jobs, solver, threads, ranks)
            if isinstance(solver, ActorSolver):
                first = first.updated(selections=solver.calls, selection_actor=solver.answered_by)
            return Reply([first, *others], device_is_usable())

    def open_rendezvous(self) -> str:
        """Host the place where the next job's ranks meet, and return its address."""
        from tithe.workers.rendezvous import Rendezvous

        self._rendezvous = Rendezvous(ray.util.get_node_ip_address())
        return self._rendezvous.address

    def _announce(self, job: Job, detail: str = "") -> None:
        announce_trial(job.trial)
        setproctitle(f"ray::TitheTrial trial {job.trial} of {self._study.id}{detail}")

    def _threads(self, job: Job) -> Callable[[], int] | None:
        """A finalist takes up its study's idle CPUs. Ray counts them by cluster, so only on a single node."""
        cpus = self._assignment.plan.resources.cpus
        if job.slots == 1 or self._assignment.gpus or sum(node["Alive"] for node in ray.nodes()) > 1:
            return None
        # The driver holds on to one idle worker's CPUs. The others' may go to a later study.
        return lambda: min(job.slots * cpus, 2 * cpus + int(ray.available_resources().get("CPU", 0)))


class TitheTrial(tune.Trainable, Rank):
    """A worker's first rank. It is one Tune trial all its life, with an iteration for each call."""

    def setup(self, config: dict[str, Any], *, study: Study) -> None:  # type: ignore[override]
        """Start the other ranks, one in each further bundle of the trial's placement group."""
        Rank.__init__(self, study)
        group: Any = ray.util.get_current_placement_group()
        actor: Any = ray.remote(Rank)
        self._others = [
            actor.options(
                num_cpus=bundle["CPU"],
                num_gpus=bundle.get("GPU", 0),
                scheduling_strategy=PlacementGroupSchedulingStrategy(group, place),
            ).remote(study)
            for place, bundle in enumerate(group.bundle_specs)
            if place
        ]

    def train(self, method: str = "ready", *arguments: Any) -> Any:
        """Do an iteration, which calls this method."""
        self._call = method, arguments
        return super().train()

    def step(self) -> dict[str, Any]:
        """Make the call."""
        method, arguments = self._call
        return {"reply": getattr(self, method)(*arguments)}

    def ready(self) -> Reply:
        """Answer once every rank is up."""
        ray.get([each.__ray_ready__.remote() for each in self._others])
        context = ray.get_runtime_context()
        return Reply(node=context.get_node_id(), ranks=[context.current_actor, *self._others])

    def prepare(self, deadline: float | None) -> Reply:
        """Prepare the study's data."""
        with limited_to(_seconds_until(deadline)):
            return Reply(data=prepare_data(self._study, Settings()))


def _new_runner(study: Assignment) -> "JobRunner":
    with without_collection():
        import torch._dynamo  # noqa: F401 (the first optimiser would)

        from tithe.workers.runner import JobRunner  # torch, which the driver does without

        gc.freeze()  # what they made lives for ever

    settings = Settings()
    settings.paths.create()
    files = shared_files(settings.storage_root, study.study_id)
    enter_code(study.plan, settings.paths, files)
    runner = JobRunner(study.plan, settings.paths, files, study.study_id, study.gpus, study.fingerprint)
    if runner.fingerprint != study.fingerprint:
        raise TitheError("a worker found other data than the study began with")
    return runner


def _seconds_allowed(job: Job) -> float:
    to_deadline = _seconds_until(job.deadline) + STOPPING_SECONDS
    return min((job.time_limit or math.inf) + OVERTIME_SECONDS, to_deadline)


def _seconds_until(deadline: float | None) -> float:
    return deadline - time.time() if deadline else math.inf
