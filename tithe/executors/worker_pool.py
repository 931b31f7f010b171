"""A study's workers. Each is a Tune trial, which Tune places, starts and watches, and the driver calls."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from tithe.executors.ray_private import start_iteration
from tithe.executors.ray_worker import Reply

IDLE_SECONDS = 60  # without a job, after which an autoscaler should have the worker's node back
STARTING_SECONDS = 5  # that a worker may go on starting, or waiting for a node, when no job needs it
GRACE_SECONDS = 5  # for a job's other ranks, once the first has ended or one has failed

Replies = list[Reply | None]  # by rank; None from one that died or was killed


@dataclass(eq=False)
class Worker:
    """The processes of one Tune trial."""

    trial: Trial
    ranks: Sequence[Any] = ()  # their handles, once they are up
    node: str = ""
    loaded: bool = False  # whether its ranks have the study's data
    call: "Call | None" = None
    needed_at: float = field(default_factory=time.monotonic)


@dataclass(eq=False)
class Call:
    """One method, under way on several ranks."""

    owners: list[Worker]  # by rank
    replies: Replies
    on_end: Callable[[Replies], None]
    collective: bool  # whether its ranks wait for each other, so that one's end may leave the others stuck
    futures: dict[Any, int] = field(default_factory=dict)  # the ranks after the first, which Tune awaits
    due: float = math.inf  # when the ranks that have not answered are killed

    def answer(self, rank: int, reply: Reply | None) -> None:
        """Take a rank's reply, or its death."""
        self.replies[rank] = reply
        if not reply or all(self.replies):
            self.due = 0
        elif self.collective and (rank == 0 or reply.failure):
            self.due = min(self.due, time.monotonic() + GRACE_SECONDS)


class WorkerPool(FIFOScheduler):
    """Tune's scheduler. It holds each trial after an iteration, until there is another call for it.

    Tune's callbacks only take notes, which `poll` acts on: Tune would wrap or swallow an exception.
    """

    def __init__(self, on_failed_start: Callable[[], None], on_removal: Callable[[Worker], None]) -> None:
        super().__init__()
        self.idle: deque[Worker] = deque()  # the one that was used last comes first
        self._workers: dict[Trial, Worker] = {}
        self._calls: dict[Call, None] = {}  # that may have ended: those of one rank only once they have
        self._news: deque[tuple[Trial, Reply | None]] = deque()
        self._on_failed_start, self._on_removal = on_failed_start, on_removal
        self._tune: Any = None

    @property
    def size(self) -> int:
        """The number of workers, with those that are starting."""
        return len(self._workers)

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        """Count a worker that is to start."""
        self._tune, self._workers[trial] = tune_controller, Worker(trial)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        """Note a first rank's reply."""
        self._news.append((trial, result["reply"]))
        return self.NOOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        """Note a first rank's death."""
        self._news.append((trial, None))

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Choose none. Tune starts the pending trials in order."""

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its scheduler for a restore that never happens."""
        return {}

    def call(
        self,
        workers: list[Worker],
        method: str,
        arguments: Sequence[Sequence[Any]],
        on_end: Callable[[Replies], None],
        collective: bool = False,
    ) -> None:
        """Call a method on as many of these workers' ranks as there are `arguments` for."""
        ranks = [(worker, handle) for worker in workers for handle in worker.ranks][: len(arguments)]
        call = Call([worker for worker, _ in ranks], [None] * len(ranks), on_end, collective)
        for worker in workers:
            worker.call = call
        start_iteration(self._tune, workers[0].trial, method, *arguments[0])
        for rank, (_, handle) in enumerate(ranks[1:], 1):
            call.futures[getattr(handle, method).remote(*arguments[rank])] = rank
            self._calls[call] = None

    def poll(self) -> None:
        """Take the replies and deaths so far, and end the calls that are over."""
        while self._news:
            self._take_news(*self._news.popleft())
        if futures := {future: call for call in self._calls for future in call.futures}:
            # Tune does not pause when it has no iteration to wait for.
            pause = 0.01 * any(call.replies[0] for call in self._calls)
            for future in ray.wait(list(futures), num_returns=len(futures), timeout=pause)[0]:
                futures[future].answer(futures[future].futures.pop(future), _reply(future))
        for call in [call for call in self._calls if time.monotonic() >= call.due]:
            self._end(call)

    def trim(self, needed: int, allowed: int) -> None:
        """End the workers beyond the `allowed`, and those beyond the `needed` that have long been spare."""
        now, idle = time.monotonic(), set(self.idle)
        busy = [each for each in self._workers.values() if each.ranks and each not in idle]
        starting = [each for each in self._workers.values() if not each.ranks]
        for place, worker in enumerate([*self.idle, *starting], len(busy)):
            if place < needed:
                worker.needed_at = now
            elif place >= allowed or now - worker.needed_at > (
                IDLE_SECONDS if worker.ranks else STARTING_SECONDS
            ):
                self._remove(worker)

    def _take_news(self, trial: Trial, reply: Reply | None) -> None:
        if not (worker := self._workers.get(trial)):
            return
        if worker.call:
            worker.call.answer(0, reply)
            self._calls[worker.call] = None
        elif reply:
            worker.ranks, worker.node = reply.ranks, reply.node
            self.idle.append(worker)
        else:
            self._remove(worker)
            if not (worker.ranks or any(each.ranks for each in self._workers.values())):
                self._on_failed_start()

    def _end(self, call: Call) -> None:
        del self._calls[call]
        pairs = zip(call.owners, call.replies, strict=True)
        lost = {worker for worker, reply in pairs if not (reply and reply.usable)}
        while lost and self.idle:  # they may have gone with the same node, which should cost no job a retry
            start_iteration(self._tune, self.idle.pop().trial, "ready")
        for worker in reversed(dict.fromkeys(call.owners)):
            worker.call, worker.needed_at = None, time.monotonic()
            if worker in lost:
                for handle in worker.ranks:  # nothing else gets a rank out of a collective
                    ray.kill(handle)
                self._remove(worker)
            else:
                self.idle.appendleft(worker)
        call.on_end(call.replies)

    def _remove(self, worker: Worker) -> None:
        del self._workers[worker.trial]
        if worker in self.idle:
            self.idle.remove(worker)
        self._on_removal(worker)
        self._tune.stop_trial(worker.trial)


def _reply(future: Any) -> Reply | None:
    try:
        reply: Reply = ray.get(future)
    except RayError:
        return None
    return reply
