"""Runs a scheduler on recorded learning curves, with any number of workers and no training."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

import numpy as np

from tithe.records.jobs import Job
from tithe.records.measurements import Measurement
from tithe.records.trials import Outcome, Trial
from tithe.search.schedulers.base import Scheduler
from tithe.search.searchers.random import Random
from tithe.search.trials import Trials
from tithe.spec.plan import Plan


def simulate(scheduler: Scheduler, run: Callable[[Job], Outcome], workers: int) -> Trials:
    """Give out jobs until none is left. Each takes its outcome's `seconds`, on a clock that starts at 0."""
    trials, now = Trials(), 0.0
    running: list[tuple[float, int, Outcome]] = []
    while True:
        while len(running) < workers and (job := scheduler.next_job(trials)):
            trials.put(job.as_trial())
            outcome = run(job).model_copy(update={"started_at": datetime.fromtimestamp(now, UTC)})
            heapq.heappush(running, (now + outcome.seconds, job.trial, outcome))
        if not running:
            return trials
        now, number, outcome = heapq.heappop(running)
        trials.put(trials[number].with_outcome(outcome, scheduler.plan.objective))


def busy_share(trials: Sequence[Trial], workers: int) -> float:
    """How much of the workers' time was spent on trials, from the first one's start to the last one's."""
    starts, seconds = np.array(
        [(each.started_at.timestamp(), each.seconds) for each in trials if each.started_at]
    ).T
    span = np.ptp(starts)
    return (
        float(np.minimum(seconds, starts.max() - starts).sum() / (workers * span))
        if span
        else len(starts) / workers
    )


class RecordedCurves:
    """Answers a job from the nearest configuration among a study's trials, interpolating between epochs."""

    def __init__(self, plan: Plan, trials: Iterable[Trial]) -> None:
        self._encoding, by_config = (searcher := Random(plan)).encoding, dict[int, list[Trial]]()
        for trial in trials:
            if trial.bracket is not None and trial.succeeded:
                by_config.setdefault(trial.config_id, []).append(trial)
        self._runs = list(by_config.values())
        self._points = np.array([searcher.point(run[0]) for run in self._runs])

    def __call__(self, job: Job) -> Outcome:
        """The outcome that the job would have had. Past a curve's end, its last measurement holds."""
        distances = np.nansum((self._points - self._encoding.encode(job.config)) ** 2, axis=1)
        run = self._runs[distances.argmin()]
        curve = [measurement for trial in run for measurement in trial.measurements]
        epochs = [each.epochs for each in curve]
        metrics = {
            name: float(np.interp(job.epochs, epochs, [each.metrics[name] for each in curve]))
            for name in curve[-1].metrics
        }
        seconds = (job.epochs - job.start_epoch) * sum(trial.seconds for trial in run) / epochs[-1]
        return Outcome(measurements=[Measurement(metrics, job.epochs, seconds=seconds)], seconds=seconds)
