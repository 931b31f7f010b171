"""The CPU time that the default search takes for each trial, as trials pile up. Nothing is trained."""

import argparse
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import print_table
from tithe.records.measurements import Measurement
from tithe.records.trials import Outcome
from tithe.search.schedulers.study import StudyScheduler
from tithe.search.simulator import simulate
from tithe.spec import parse_spec
from tithe.spec.plan import make_plan

AXES, PARTS = 6, 5


def measure(trials, workers):
    """Milliseconds a trial in each part of the study. That includes the simulator's own records."""
    space = {f"x{axis}": {"low": 0.0, "high": 1.0} for axis in range(AXES)}
    document = {"data": "digits", "model": "a:b", "objective": "loss", "final": {"top": 0}}
    spec = parse_spec(document | {"search": {"space": space, "trials": trials}}, Path.cwd())
    rng, clock = np.random.default_rng(0), []

    def run(job):
        clock.append(time.process_time())
        loss = sum((job.config[name] - 0.3) ** 2 for name in space) + rng.normal(0, 0.01)
        return Outcome(measurements=[Measurement({"loss": loss}, job.epochs)], seconds=rng.uniform(1, 3))

    simulate(StudyScheduler(make_plan(spec, None, gpu=False)), run, workers)
    spent = 1000 * np.diff(clock)
    return [part.mean() for part in np.array_split(spent, PARTS)] + [spent.mean()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 64, 1000])
    args = parser.parse_args()
    measure(10, 1)  # for its imports
    with threadpool_limits(1):
        rows = [
            [count, *(f"{each:.2f} ms" for each in measure(args.trials, count))] for count in args.workers
        ]
    print_table(
        ["Workers", *(f"To {args.trials * (part + 1) // PARTS:,}" for part in range(PARTS)), "Mean"], rows
    )


if __name__ == "__main__":
    main()
