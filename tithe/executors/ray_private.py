"""What a running study needs of Ray's private API. The version's upper bound in pyproject.toml guards it."""

import time
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from ray._raylet import setproctitle  # type: ignore[attr-defined]
from ray.tune.execution import tune_controller
from ray.tune.utils.object_cache import _ObjectCache

__all__ = ["keep_idle_workers", "setproctitle"]

IDLE_SECONDS = 60  # with no trial ending, the wait is long, and an autoscaler should have its nodes back


class IdleWorkers(_ObjectCache):
    """Keeps workers between rungs. Tune would end all but one, and each takes seconds to start again."""

    def __init__(self, wanted: Callable[[], int], may_keep_one: bool) -> None:
        super().__init__(may_keep_one)
        self._wanted = wanted
        self._allowed = 0
        self._resources: Any = None  # the same for all of a study's trials
        self._kept_until = 0.0

    def cache_object(self, key: Any, obj: Any) -> bool:
        self._resources, self._kept_until = key, time.monotonic() + IDLE_SECONDS
        self._update_allowance()
        return super().cache_object(key, obj)

    def flush_cached_objects(self, force_all: bool = False) -> Generator[Any, None, None]:
        self._update_allowance()
        return super().flush_cached_objects(force_all)

    def _update_allowance(self) -> None:
        allowed = self._wanted() if time.monotonic() < self._kept_until else 0
        self.increase_max(self._resources, by=allowed - self._allowed)
        self._allowed = allowed


def keep_idle_workers(wanted: Callable[[], int]) -> None:
    """For every Tuner of this process from now on. Tune has no option for it."""
    tune_controller._ObjectCache = partial(IdleWorkers, wanted)  # type: ignore[attr-defined,assignment]
