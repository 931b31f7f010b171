"""All that Tithe uses of Ray's private API. The version's upper bound in pyproject.toml guards it."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import ray
from ray._private import parameter, utils, worker
from ray._raylet import setproctitle  # type: ignore[attr-defined]

__all__ = ["daemon_has_died", "keep_idle_workers", "setproctitle", "start_node"]

IDLE_SECONDS = 60  # with no trial ending, the wait is long, and an autoscaler should have its nodes back


def start_node(scratch: str) -> str:
    """Start a Ray that can run beside others on this machine, and return its dashboard's URL."""
    # ray.init has no option for the job agent's fixed port, without which a second local Ray runs no job.
    parameter.RayParams = partial(parameter.RayParams, dashboard_agent_listen_port=0)  # type: ignore[misc,assignment]
    context = ray.init(address="local", include_dashboard=True, log_to_driver=False, _temp_dir=scratch)
    # Without this file, a job's driver is pointed at whichever Ray on the machine is found first.
    utils.write_ray_address(ray.get_runtime_context().gcs_address, scratch)
    return f"http://{context.dashboard_url}"


def daemon_has_died() -> bool:
    """Whether one of the processes that `start_node` started has ended."""
    assert worker._global_node
    return bool(worker._global_node.dead_processes())


class IdleWorkers:
    """Keeps workers between rungs. Tune would end all but one, and each takes seconds to start again."""

    def __init__(self, wanted: Callable[[], int], may_keep_one: bool) -> None:
        from ray.tune.utils.object_cache import _ObjectCache  # Tune takes seconds to import

        self._cache = _ObjectCache(may_keep_one)
        self._wanted = wanted
        self._allowed = 0
        self._resources: Any = None  # the same for all of a study's trials
        self._kept_until = 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_cache"), name)

    def cache_object(self, key: Any, obj: Any) -> bool:
        """Keep a worker whose trial has ended, if it is wanted."""
        self._resources, self._kept_until = key, time.monotonic() + IDLE_SECONDS
        self._update_allowance()
        return self._cache.cache_object(key, obj)

    def flush_cached_objects(self, force_all: bool = False) -> Iterator[Any]:
        """Give up the workers that are no longer wanted."""
        self._update_allowance()
        return self._cache.flush_cached_objects(force_all)

    def _update_allowance(self) -> None:
        allowed = self._wanted() if time.monotonic() < self._kept_until else 0
        self._cache.increase_max(self._resources, by=allowed - self._allowed)
        self._allowed = allowed


def keep_idle_workers(wanted: Callable[[], int]) -> None:
    """Have every Tuner of this process keep that many idle workers. Tune has no option for it."""
    from ray.tune.execution import tune_controller

    tune_controller._ObjectCache = partial(IdleWorkers, wanted)  # type: ignore[attr-defined,assignment]
