"""How many threads a job can run without sharing a CPU, which would slow its steps several times over."""

import os
import time
from collections.abc import Callable

import psutil

WINDOW_SECONDS = 0.5
TOLERATED_LOAD = 0.35  # of a CPU, which Ray's own processes may take


class FreeThreads:
    """Caps a job's allowance by the CPUs that other processes left idle. Both are read once a window."""

    def __init__(self, allowed: Callable[[], int]) -> None:
        self._allowed, self._count = allowed, 0
        self._since = self._others = 0.0

    def __call__(self) -> int:
        if (now := time.monotonic()) - self._since >= WINDOW_SECONDS:
            used = psutil.cpu_times()
            others = used.user + used.nice + used.system - time.process_time()
            load = (others - self._others) / (now - self._since) if self._count else 0
            self._count = max(min(self._allowed(), int((os.cpu_count() or 1) - load + TOLERATED_LOAD)), 1)
            self._since, self._others = now, others
        return self._count
