"""Running fewer rows at once after a GPU has run out of memory."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch

logger = logging.getLogger(__name__)

FEWEST_ROWS = 2  # batch normalisation cannot train on one

Result = TypeVar("Result")

_may_retry = ContextVar("may_retry", default=True)


@contextmanager
def without_retries() -> Iterator[None]:
    """Let this thread's errors stand, where the memory is short for another reason than the rows."""
    token = _may_retry.set(False)
    try:
        yield
    finally:
        _may_retry.reset(token)


class RowLimit:
    """The most rows that are run at once, which is halved whenever they do not fit."""

    def __init__(self, purpose: str, rows: int) -> None:
        self._purpose, self.rows = purpose, rows

    def parts(self, rows: int) -> list[slice]:
        """Divide so many rows evenly, within the limit."""
        count = max(min(math.ceil(rows / self.rows), rows // FEWEST_ROWS), 1)
        return [slice(part * rows // count, (part + 1) * rows // count) for part in range(count)]

    def retrying(self, run: Callable[[], Result]) -> Result:
        """Call `run`, which reads `rows`, until it fits. If the fewest rows do not, the error stands."""
        while True:
            try:
                return run()
            except torch.OutOfMemoryError:
                if self.rows < 2 * FEWEST_ROWS or not _may_retry.get():
                    raise
            self.rows = math.ceil(self.rows / 2)
            logger.warning("out of memory, so %s goes on with %d rows at a time", self._purpose, self.rows)
