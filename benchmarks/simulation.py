"""How busy the schedulers keep many workers, in the simulator, on curves that a real study records."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import print_table
from tithe.search.schedulers.study import StudyScheduler
from tithe.search.simulator import RecordedCurves, busy_share, simulate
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=64)
    workers = parser.parse_args().workers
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


if __name__ == "__main__":
    main()
