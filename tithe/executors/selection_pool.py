"""A study's selection actors, each on the node of the workers that it serves."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tithe.selectors.actor import ACTOR_NAME, SelectionActor

CALL_RETRIES = 5  # an actor always restarts, but a problem that keeps killing it fails its trial
WORKERS_PER_ACTOR = 4


@dataclass
class _Member:
    handle: Any
    node: str
    workers: int = 0


class SelectionPool:
    """Starts and ends actors with their workers, so that none keeps an idle node from being scaled down.

    The first stays beside the driver, and keeps what all trials share. None reserves a CPU, or it would wait
    behind trials.
    """

    def __init__(self, study_id: str) -> None:
        self._study_id = study_id
        self._members: dict[int, _Member] = {}
        self._serving: dict[object, int] = {}  # by worker
        self._numbers = count()

    def assign(self, worker: object, node: str) -> None:
        """Give a worker an actor on its node, unless it has one."""
        if worker in self._serving:
            return
        if not self._members:
            self._start(ray.get_runtime_context().get_node_id())
        members = self._members.items()
        free = [number for number, each in members if each.node == node and each.workers < WORKERS_PER_ACTOR]
        number = self._serving[worker] = free[0] if free else self._start(node)
        self._members[number].workers += 1

    def actor_of(self, worker: object) -> int | None:
        """Return the number of a worker's actor, if it has one."""
        return self._serving.get(worker)

    def release(self, worker: object) -> None:
        """Note that a worker has gone, and end an actor that has none left."""
        if (number := self._serving.pop(worker, None)) is not None:
            self._members[number].workers -= 1
            if number and not self._members[number].workers:
                ray.kill(self._members.pop(number).handle)

    def close(self) -> None:
        """End every actor."""
        self._serving.clear()
        while self._members:
            ray.kill(self._members.popitem()[1].handle)

    def _start(self, node: str) -> int:
        number, actor = next(self._numbers), ray.remote(SelectionActor)
        options = actor.options(
            name=f"{ACTOR_NAME}-{number}",
            num_cpus=0,
            max_concurrency=WORKERS_PER_ACTOR,
            max_restarts=-1,
            max_task_retries=CALL_RETRIES,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True),
        )
        self._members[number] = _Member(options.remote(self._study_id), node)
        return number
