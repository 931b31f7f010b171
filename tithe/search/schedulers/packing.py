"""How many of a search's jobs a worker is given at once."""

import math

from tithe.records.trials import Trial

MAX_PACK = 16
FEWEST_ROUNDS = 4  # so that a searcher can still learn from earlier results
TIMED_ALONE = 2  # the first trial also pays for starting CUDA
LEAST_GAIN = 1.1


class PackSizes:
    """Packs trials that replay a CUDA graph, for as long as a step takes less time in a pack than alone."""

    def __init__(self, planned: int) -> None:
        self._planned, self._room = planned, MAX_PACK
        self._alone: list[float] = []  # seconds a step
        self._packed_seconds, self._packed_steps = 0.0, 0

    def size(self, slots: int) -> int:
        """The most jobs for one worker, among so many."""
        packed = self._packed_seconds / (self._packed_steps or math.inf)
        if len(self._alone) < TIMED_ALONE or LEAST_GAIN * packed > min(self._alone):
            return 1
        return max(min(self._room, self._planned // (FEWEST_ROUNDS * slots)), 1)

    def observe(self, trial: Trial) -> None:
        """Take a trial that has ended."""
        if trial.phase != "search" or not trial.succeeded or not (steps := trial.measurements[-1].steps):
            return
        if trial.pack > 1:
            self._packed_seconds += trial.own_seconds
            self._packed_steps += steps
        elif len(self._alone) < TIMED_ALONE:
            self._alone.append(trial.seconds / steps)
            self._room = min(self._room, trial.pack_room or 1)
