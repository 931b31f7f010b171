"""How busy the schedulers keep many workers, in the simulator, on curves that a real study records.

The second table adds the driver, which deals with one job at a time, to show where many workers saturate.
"""

import argparse
import heapq
import json
import os
import statistics
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.common import print_table
from tithe.search.schedulers.study import StudyScheduler
from tithe.search.simulator import RecordedCurves, busy_share, simulate
from tithe.search.trials import Trials
from tithe.seeding import stream
from tithe.settings import Settings
from tithe.spec.plan import Plan
from tithe.store.schema import connect
from tithe.store.studies import Store

RECORDED = {
    "data": "digits",
    "model": "mlp",
    "search": {"algorithm": "hyperband", "trials": 100},
    "final": {"top": 0},
}
BUDGETS, SEEDS = (40, 100, 200, 1000), range(5)
SEARCHES = [("hyperband", 3), ("hyperband", 1), ("dehb", 3)]  # BOHB has Hyperband's brackets
CLUSTERS = [(100, 1000, 1), (1000, 10_000, 1), (1000, 10_000, 5), (1000, 10_000, 60), (1000, 1000, 60)]
MEAN_EPOCHS = 10  # of a job, in Hyperband from 3 to 27


def record():
    with tempfile.TemporaryDirectory() as home:
        (spec := Path(home, "study.json")).write_text(json.dumps(RECORDED))
        command = [sys.executable, "-m", "tithe", "run", str(spec), "--inline", "--json"]
        run = subprocess.run(command, env=os.environ | {"TITHE_HOME": home}, check=True, capture_output=True)
        study = json.loads(run.stdout)
        return Plan.model_validate(study["plan"]), Store(connect(Settings(home=home))).all_trials(study["id"])


def measure(plan, curves, workers):
    def run(job):
        pace = stream(plan.seed, "pace", job.config_id).uniform(1, 3)
        return curves(job).model_copy(update={"seconds": pace * (job.epochs - job.start_epoch)})

    scheduler = StudyScheduler(plan)
    trials = simulate(scheduler, run, workers)
    planned = sum(bracket.epochs for bracket in scheduler.brackets(trials))
    return busy_share(trials, workers), sum(
        trial.epochs - trial.start_epoch for trial in trials
    ) / planned - 1


def saturation(plan, curves, workers, job_seconds, driver_seconds):
    """A row: the jobs' mean seconds, jobs a second, and the workers' and the driver's busy shares."""
    scheduler, trials, running, now = StudyScheduler(plan), Trials(), [], 0.0
    while True:
        while len(running) < workers and (job := scheduler.next_job(trials)):
            trials.put(job.as_trial())
            now += driver_seconds
            pace = stream(plan.seed, "pace", job.config_id).uniform(0.5, 1.5) * job_seconds / MEAN_EPOCHS
            times = {
                "started_at": datetime.fromtimestamp(now, UTC),
                "seconds": pace * (job.epochs - job.start_epoch),
            }
            heapq.heappush(running, (now + times["seconds"], job.trial, curves(job).model_copy(update=times)))
        if not running:
            break
        ended, number, outcome = heapq.heappop(running)
        now = max(now, ended)
        trials.put(trials[number].with_outcome(outcome, plan.objective))
    rate = len(trials) / trials[-1].started_at.timestamp()
    seconds = statistics.mean(trial.seconds for trial in trials)
    return [
        f"{seconds:.1f}",
        f"{rate:.0f}",
        f"{busy_share(trials, workers):.0%}",
        f"{rate * driver_seconds:.0%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--driver-ms", type=float, default=4, help="a job's, from benchmarks.throughput")
    parser.add_argument("--wait-ms", type=float, default=0.7, help="added by 1,000 workers, from the same")
    workers = (options := parser.parse_args()).workers
    plan, recorded = record()
    curves, rows = RecordedCurves(plan, recorded), []
    for algorithm, min_epochs in SEARCHES:
        rows.append([f"`{algorithm}`, from {min_epochs}"])
        for trials in BUDGETS:
            budgeted = plan.with_values("search", algorithm=algorithm, min_epochs=min_epochs, trials=trials)
            runs = [measure(budgeted.model_copy(update={"seed": seed}), curves, workers) for seed in SEEDS]
            busy, extra = map(statistics.mean, zip(*runs, strict=True))
            rows[-1].append(f"{busy:.0%} ({extra:+.0%})")
    print_table(["Search, to 27 epochs", *(f"{trials} trials" for trials in BUDGETS)], rows)
    rows = []
    for workers, trials, seconds in CLUSTERS:
        budgeted = plan.with_values("search", min_epochs=3, trials=trials)
        cost = (options.driver_ms + options.wait_ms * workers / 1000) / 1000
        rows.append([workers, trials, *saturation(budgeted, curves, workers, seconds, cost)])
    print_table(
        ["Workers", "`trials`", "Seconds a job", "Jobs a second", "Workers busy", "Driver busy"], rows
    )


if __name__ == "__main__":
    main()
