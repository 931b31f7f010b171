"""The study's shared selection actor. It needs no GPU, no torch and none of the user's code."""

import threading
import time
from typing import Any

import ray

from tithe.selectors.base import Problem, Selection

ACTOR_NAME = "selection"  # each Ray job has a namespace of its own
LEASE_SECONDS = 15.0  # a worker silent for so long has died, and another takes over its selection
POLL_SECONDS = 0.25


class SelectionActor:
    """Solves selection problems, and keeps the selections that all trials share."""

    def __init__(self, study_id: str) -> None:
        self._study_id = study_id
        self._shared: dict[str, Selection] = {}
        self._leased_until: dict[str, float] = {}
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"selector of {self._study_id}"

    def ray_id(self) -> str | None:
        """The id under which Ray's dashboard lists it."""
        return ray.get_runtime_context().get_actor_id()

    def solve(self, problem: Problem) -> tuple[Selection, str | None]:
        """Solve a problem, and say who did."""
        return problem(), self.ray_id()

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
        """Extend the lease of the worker that is computing a shared selection."""
        self._leased_until[key] = time.monotonic() + LEASE_SECONDS

    def settle(self, key: str, selection: Selection | None) -> None:
        """End a lease with its selection, or with None if computing it failed."""
        with self._lock:
            if selection is not None:
                self._shared.setdefault(key, selection)
            self._leased_until.pop(key, None)


class ActorSolver:
    """One trial's line to the actor."""

    def __init__(self, member: int = 0) -> None:
        self.calls = 0
        self.answered_by: str | None = None
        self._actor = ray.get_actor(f"{ACTOR_NAME}-0")  # the first keeps what all trials share
        self._solver: Any = ray.get_actor(f"{ACTOR_NAME}-{member}") if member else self._actor

    def solve(self, problem: Problem) -> Selection:
        """Have the trial's actor solve a problem."""
        return self._counted(*ray.get(self._solver.solve.remote(problem)))

    def share(self, key: str, compute: Problem) -> Selection:
        """Get a selection that all trials share. The first computes it here, where the data and a CPU are."""
        while (answer := self._call("claim", key)) is False:
            time.sleep(POLL_SECONDS)
        return self._counted(
            self._compute_for_all(key, compute) if answer is True else answer, self._call("ray_id")
        )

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

    def _counted(self, selection: Selection, actor_id: str) -> Selection:
        self.calls += 1
        self.answered_by = actor_id
        return selection
