"""The study's shared selection actor. It needs no GPU, no torch and none of the user's code."""

import threading
import time
from typing import Any

import ray

from tithe.selectors.base import Problem, Selection

ACTOR_NAME = "selection"  # each Ray job has a namespace of its own
RESTARTS = 3
LEASE_SECONDS = 15.0  # a worker silent for so long has died, and another takes over its selection
POLL_SECONDS = 0.25


class SelectionActor:
    def __init__(self) -> None:
        self._shared: dict[str, Selection] = {}
        self._leased_until: dict[str, float] = {}
        self._lock = threading.Lock()

    def solve(self, problem: Problem) -> Selection:
        return problem()

    def claim(self, key: str) -> Selection | bool:
        """The shared selection if there is one; otherwise whether the caller is to compute it."""
        with self._lock:
            if key in self._shared:
                return self._shared[key]
            if time.monotonic() < self._leased_until.get(key, 0):
                return False
            self.renew(key)
            return True

    def renew(self, key: str) -> None:
        self._leased_until[key] = time.monotonic() + LEASE_SECONDS

    def settle(self, key: str, selection: Selection | None) -> None:
        """None if computing it failed."""
        with self._lock:
            if selection is not None:
                self._shared.setdefault(key, selection)
            self._leased_until.pop(key, None)


def start_selection_actor(concurrency: int) -> Any:
    """Call from the driver and keep the handle. It reserves no CPU, or it would wait behind the trials."""
    retries = {"max_restarts": RESTARTS, "max_task_retries": RESTARTS}
    actor: Any = ray.remote(SelectionActor)
    return actor.options(name=ACTOR_NAME, num_cpus=0, max_concurrency=concurrency, **retries).remote()


class ActorSolver:
    """One trial's line to the actor."""

    def __init__(self) -> None:
        self.calls = 0
        self.answered_by: str | None = None
        self._actor = ray.get_actor(ACTOR_NAME)

    def solve(self, problem: Problem) -> Selection:
        return self._counted(self._call("solve", problem))

    def share(self, key: str, compute: Problem) -> Selection:
        """The work is done here, where the data and a reserved CPU are."""
        while (answer := self._call("claim", key)) is False:
            time.sleep(POLL_SECONDS)
        return self._counted(self._compute_for_all(key, compute) if answer is True else answer)

    def _compute_for_all(self, key: str, compute: Problem) -> Selection:
        finished, selection = threading.Event(), None

        def keep_lease() -> None:
            while not finished.wait(LEASE_SECONDS / 5):
                self._actor.renew.remote(key)

        threading.Thread(target=keep_lease, daemon=True).start()
        try:
            selection = compute()
        finally:
            finished.set()
            self._call("settle", key, selection)
        return selection

    def _call(self, method: str, *arguments: Any) -> Any:
        return ray.get(getattr(self._actor, method).remote(*arguments))

    def _counted(self, selection: Selection) -> Selection:
        self.calls += 1
        self.answered_by = self._actor._actor_id.hex()
        return selection
