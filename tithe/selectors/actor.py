"""The study's shared selection actor. It needs no GPU, no torch and none of the user's code."""

from typing import Any

import ray

from tithe.data.dataset import Indices
from tithe.selectors.base import Problem

ACTOR_NAME = "selection"  # each Ray job has a namespace of its own
RESTARTS = 3


class SelectionActor:
    def solve(self, problem: Problem) -> tuple[Indices, str | None]:
        return problem(), ray.get_runtime_context().get_actor_id()


def start_selection_actor(concurrency: int) -> Any:
    """Call from the driver and keep the handle. It reserves no CPU, or it would wait behind the trials."""
    return (
        ray.remote(SelectionActor)
        .options(
            name=ACTOR_NAME,
            num_cpus=0,
            max_concurrency=concurrency,
            max_restarts=RESTARTS,
            max_task_retries=RESTARTS,
        )
        .remote()
    )


class ActorSolver:
    """Sends a trial's selection problems to the actor."""

    def __init__(self) -> None:
        self.calls = 0
        self.answered_by: str | None = None

    def __call__(self, problem: Problem) -> Indices:
        rows: Indices
        rows, self.answered_by = ray.get(ray.get_actor(ACTOR_NAME).solve.remote(problem))
        self.calls += 1
        return rows
