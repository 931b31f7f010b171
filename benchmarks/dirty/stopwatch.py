"""Times a study's work on labels from inside it. Two whole studies would differ by more from noise alone."""

import contextlib
import time
from unittest import mock

from tithe.workers import scoring
from tithe.workers.label_noise import LabelNoise
from tithe.workers.row_predictions import RowPredictions
from tithe.workers.trainables import training

LABEL_WORK = [
    (RowPredictions, "record"),
    (RowPredictions, "flush"),
    (LabelNoise, "estimate"),
    (training, "wrong_share"),
    (training, "review_splits"),
    (scoring, "_disputed"),
]


class Stopwatch(contextlib.ExitStack):
    """While it is entered, adds up the seconds spent in LABEL_WORK. Nested calls count once."""

    def __enter__(self):
        self.seconds, self._depth = 0, 0
        for owner, name in LABEL_WORK:
            self.enter_context(mock.patch.object(owner, name, self._timed(getattr(owner, name))))
        return self

    def _timed(self, function):
        def timed(*args, **kwargs):
            started, self._depth = time.perf_counter(), self._depth + 1
            try:
                return function(*args, **kwargs)
            finally:
                self._depth -= 1
                self.seconds += 0 if self._depth else time.perf_counter() - started

        return timed
