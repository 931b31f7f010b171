"""Gives the loop's jobs to a study's workers, and the loop their outcomes."""

import logging
import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray

from tithe.executors.ray_worker import STOPPING_SECONDS
from tithe.executors.selection_pool import SelectionPool
from tithe.executors.watchdog import HEARTBEAT_SECONDS
from tithe.executors.worker_pool import Replies, Worker, WorkerPool
from tithe.records.jobs import Job
from tithe.records.trials import Failure, Outcome, TrialState
from tithe.study.driver import Launch, StartError
from tithe.study.loop import DIED_TOO_OFTEN, RETRIES, StudyLoop

logger = logging.getLogger(__name__)

TRIM_SECONDS = 0.25
GATHER_SECONDS = 30  # that a finalist waits for the workers that it could use, before it takes the idle ones


class StudyOverError(Exception):
    """The study's ending is in the store. Raising is the only way to make Tune give up its trials."""


@dataclass(eq=False)
class Request:
    """Jobs that a worker is to run together or, with none, the preparation of the data."""

    jobs: list[Job]
    unsized: bool = False  # it may have several workers, and nobody has found out yet how many it can use
    workers: int = 1
    gather_until: float = 0
    training: bool = False


class Dispatcher:
    """Keeps a queue of requests, and gives the oldest to the next worker that is free."""

    def __init__(self, launch: Launch) -> None:
        self._actors = SelectionPool(launch.study.id)
        self._search_selects = False
        self.pool = WorkerPool(self._failed_to_start, self._actors.release)
        self._launch = launch
        self._loop: StudyLoop | None = None  # once the data is prepared
        self._assignment: Any = None  # in Ray's object store
        self._deaths = 0  # while preparing
        self._waiting = deque([Request([])])
        self._open = set(self._waiting)  # waiting or under way
        self._slots, self._clocked_at, self._trimmed_at = 1, -math.inf, -math.inf

    def step(self) -> bool:
        """Do what is due, and return whether another worker should start."""
        if (now := time.monotonic()) - self._clocked_at >= HEARTBEAT_SECONDS:
            self._slots, self._clocked_at = self._launch.writer.heartbeat(), now
        with self._launch.writer.together():  # a result, and the start that follows it
            self.pool.poll()
            if self._loop:
                self._fetch(self._loop)
        data_due = (self._launch.data_deadline or math.inf) + STOPPING_SECONDS * (not self._waiting)
        if not self._loop and time.time() >= data_due:
            raise StartError("limits.time ran out while the data was being prepared")
        while self._waiting and self._dispatch(self._waiting[0]):
            self._waiting.popleft()
        needed = sum(request.workers for request in self._open)
        if now - self._trimmed_at >= TRIM_SECONDS:
            self._trimmed_at = now
            self.pool.trim(needed, self._allowed(needed))
        return self.pool.size < needed

    def _fetch(self, loop: StudyLoop) -> None:
        loop.slots = self._slots
        while jobs := loop.next_jobs():
            may_spread = jobs[0].slots > 1 and self._launch.gpus in (0, 1)  # not over parts of a GPU
            self._waiting.append(request := Request(jobs, unsized=may_spread))
            self._open.add(request)
        if loop.over:
            loop.finish()
            raise StudyOverError

    def _allowed(self, needed: int) -> int:
        """Once finalists are training, few jobs will follow, and one spare worker is enough."""
        if all(each.training and each.jobs[0].phase == "final" for each in self._open):
            return min(needed + 1, self._slots)
        return self._slots

    def _selects(self, request: Request) -> bool:
        """Whether its jobs have a use for a selection actor."""
        is_final = request.jobs[0].phase == "final"
        return bool(self._launch.spec.final.pretrain) or (self._search_selects and not is_final)

    def _dispatch(self, request: Request) -> bool:
        """Take the request's next step, and return False if it must go on waiting."""
        jobs, idle = request.jobs, self.pool.idle
        if jobs and jobs[0].deadline and time.time() >= jobs[0].deadline:
            self._record(request, [Outcome(state=TrialState.CANCELLED)] * len(jobs))
            return True
        if len(idle) < (request.workers if time.monotonic() < request.gather_until else 1):
            return False
        workers = [idle.popleft() for _ in range(min(request.workers, len(idle)))]
        request.workers, size = len(workers), sum(len(each.ranks) for each in workers)
        if not jobs:
            self.pool.call(workers, "prepare", [[self._launch.data_deadline]], partial(self._begin, request))
        elif not all(each.loaded for each in workers):
            for worker in workers if self._selects(request) else ():
                self._actors.assign(worker, worker.node)
            arguments = [[self._assignment, jobs]] * size
            self.pool.call(workers, "load", arguments, partial(self._loaded, request, workers))
        elif request.unsized:
            self.pool.call(workers, "size", [jobs[:1]], partial(self._sized, request))
        else:
            self._run(request, workers, size)
        return True

    def _run(self, request: Request, workers: list[Worker], size: int) -> None:
        request.training, jobs, first = True, request.jobs, workers[0]
        if jobs[0].phase == "final" and not any(map(self._selects, self._open)):
            self._actors.close()  # an idle one wakes 150 times a second, which slows a finalist's threads
        if len(workers) > 1:
            logger.info("it trains in %d processes", size, extra={"trial": jobs[0].trial})
        rendezvous = first.ranks[0].open_rendezvous.remote() if size > 1 else None
        arguments = [[jobs, self._actors.actor_of(first), rank, size, rendezvous] for rank in range(size)]
        on_end = partial(self._ran, request, time.monotonic() + (jobs[0].time_limit or math.inf))
        self.pool.call(workers, "run", arguments, on_end, collective=True)

    def _begin(self, request: Request, replies: Replies) -> None:
        if (reply := replies[0]) and reply.data is not None:
            self._open.remove(request)
            self._loop, assignment = self._launch.begin(reply.data)
            self._assignment = ray.put(assignment)
            self._search_selects = assignment.plan.subset.selector not in ("random", "full")
        else:
            self._died(request)

    def _loaded(self, request: Request, workers: list[Worker], replies: Replies) -> None:
        if failed := next((reply for reply in replies if reply and reply.outcomes), None):
            self._record(request, failed.outcomes)
        elif not all(replies):
            self._died(request)
        else:
            for worker in workers:
                worker.loaded = True
            self._waiting.appendleft(request)

    def _sized(self, request: Request, replies: Replies) -> None:
        if not (reply := replies[0]):
            self._died(request)
            return
        resources, free = self._launch.spec.resources, ray.available_resources()
        gpus = free.get("GPU", 0) if self._launch.gpus else math.inf
        room = int(min(free.get("CPU", 0) / resources.cpus, gpus)) // resources.workers
        possible = min(request.jobs[0].slots, self.pool.size + room)  # an autoscaler may promise more slots
        request.workers = max(min(reply.useful_ranks // resources.workers, possible), 1)
        request.unsized, request.gather_until = False, time.monotonic() + GATHER_SECONDS
        self._waiting.appendleft(request)

    def _ran(self, request: Request, time_up_at: float, replies: Replies) -> None:
        """The first rank's outcomes count, unless another's end cut it short."""
        jobs, first = request.jobs, replies[0]
        failures = [(rank, each.failure) for rank, each in enumerate(replies) if each and each.failure]
        if first and first.outcomes[0].failure is not Failure.DIED:
            self._record(request, first.outcomes)
        elif failures:
            rank, outcome = failures[0]
            self._record(request, [outcome.updated(error=f"in rank {rank}: {outcome.error}")] * len(jobs))
        elif time.monotonic() >= time_up_at:
            reason = f"killed after limits.trial_time ({jobs[0].time_limit:g} s); the log shows where"
            self._record(request, [Outcome.failed(Failure.TIMEOUT, reason)] * len(jobs))
        else:
            self._died(request)

    def _failed_to_start(self) -> None:
        """It counts against a job, or a study whose workers never start would never end."""
        if self._waiting:
            self._died(self._waiting.popleft())

    def _died(self, request: Request) -> None:
        if request.jobs:
            self._record(request, [Outcome.failed(Failure.DIED, "")] * len(request.jobs))
        elif self._deaths < RETRIES:
            self._deaths += 1
            self._waiting.appendleft(request)
        else:
            raise StartError(f"preparing the data, {DIED_TOO_OFTEN}")

    def _record(self, request: Request, outcomes: Sequence[Outcome]) -> None:
        assert self._loop
        self._open.remove(request)
        for job, outcome in zip(request.jobs, outcomes, strict=True):
            self._loop.record(job, outcome)
