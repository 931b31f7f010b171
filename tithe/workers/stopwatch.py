"""Timing a part of a job."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Adds up the time spent in its `with` blocks."""

    seconds = 0.0
    _started = 0.0

    def __enter__(self) -> None:
        self._started = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds += time.perf_counter() - self._started

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave this block's time out of the block that is being timed, if there is one."""
        paused_at = time.perf_counter()
        yield
        self._started += time.perf_counter() - paused_at
