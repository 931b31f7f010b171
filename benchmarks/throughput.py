"""One actor's selections, and one driver's trials, in a second. The workers are simulated."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.common import hardware, print_table
from tithe.executors.local_ray import private_environment
from tithe.settings import Settings

WORKERS, SECONDS, TRIALS = 8, 6, 300
PROBLEMS = [(4800, 128, 10), (4000, 512, 100)]  # subset rows, features, classes


def selections(rows, width, classes):
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np

    from tithe.selectors.actor import ActorSolver
    from tithe.selectors.base import LastLayer
    from tithe.selectors.glister import Glister, GlisterProblem

    rng = np.random.default_rng(0)
    pool, guide = (
        LastLayer(
            *(rng.standard_normal((count, size), np.float32) for size in (width, classes)),
            rng.integers(classes, size=count),
        )
        for count in (2 * rows, 1000)
    )
    problem = GlisterProblem(Glister(), pool, guide, rows, 64, 0)
    ActorSolver().solve(problem)
    started = time.perf_counter()

    def call(_):
        solver = ActorSolver()
        while time.perf_counter() - started < SECONDS:
            solver.solve(problem)
        return solver.calls

    with ThreadPoolExecutor(WORKERS) as workers:
        calls = sum(workers.map(call, range(WORKERS)))
    return [
        f"Selections of {rows} rows, {width} features, {classes} classes",
        f"{calls / (time.perf_counter() - started):.1f}",
    ]


def trials(algorithm):
    from tithe.executors.ray_tune import run_tune
    from tithe.executors.ray_worker import TitheTrial
    from tithe.records.measurements import Measurement
    from tithe.records.trials import Outcome
    from tithe.spec import parse_spec
    from tithe.store.files import STORAGE_MARKER, study_files
    from tithe.store.schema import connect, migrate
    from tithe.store.studies import Store
    from tithe.store.writer import StudyWriter
    from tithe.study.driver import Launch

    class Instant(TitheTrial):
        def _prepare(self, job):
            return None

        def _run(self, jobs, actor):
            measured = [Measurement({"loss": job.config["dropout"]}, job.epochs) for job in jobs]
            return [Outcome(measurements=[m], started_at=datetime.now(UTC), seconds=1e-3) for m in measured]

    migrate(engine := connect(Settings()))
    search = {"algorithm": algorithm, "trials": TRIALS}
    spec, store = (
        parse_spec(
            {"data": "digits", "model": "cnn", "search": search, "objective": "loss", "final": {"top": 0}},
            Path(),
        ),
        Store(engine),
    )
    study = store.add(spec, "benchmark")
    store.launch(store.open_studies()[-1], slots=WORKERS)
    files = study_files(Settings().storage_root, study.id)
    files.create()
    files.write(STORAGE_MARKER, b"")
    run_tune(Launch(Settings(), study, StudyWriter(engine, study.id, 1), 0), Instant)
    moments = sorted(trial.started_at.timestamp() for trial in store.all_trials(study.id))
    steady = moments[len(moments) // 2 :]  # every worker has started by then
    return [f"Trials, {algorithm}", f"{len(steady) / (steady[-1] - steady[0]):.1f}"]


def measure():
    import ray

    from tithe.selectors.actor import ActorPool

    ray.init(address="local", num_cpus=WORKERS, include_dashboard=False, log_to_driver=False)
    actors = ActorPool("benchmark")
    rows = [selections(*problem) for problem in PROBLEMS]
    del actors
    for algorithm in ("hyperband", "bohb"):
        while names := ray.util.list_named_actors():  # each study's pool takes the same names
            for name in names:
                with suppress(ValueError):
                    ray.kill(ray.get_actor(name))
            time.sleep(1)
        rows.append(trials(algorithm))
    print(hardware("cpu"), "\n")
    print_table([f"With {WORKERS} simulated workers", "Each second"], rows)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (home := Settings(home=folder).paths).create()
        variables = private_environment(home) | {"TITHE_HOME": folder, "OMP_NUM_THREADS": "1"}
        subprocess.run(
            [sys.executable, "-m", "benchmarks.throughput"], env=variables | {"INSIDE": "1"}, check=True
        )


if __name__ == "__main__":
    measure() if "INSIDE" in os.environ else main()  # Ray reads its variables when it is imported
