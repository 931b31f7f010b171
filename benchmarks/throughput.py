"""What one study's driver and its selection actors can deal with. The workers answer at once."""

import argparse
import cProfile
import gc
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import hardware, print_table
from tithe.executors.local_ray import NO_SPARE_WORKERS, private_environment
from tithe.settings import Settings

WORKERS, CALLERS, SECONDS = 4, 100, 4
PROBLEMS = [(4800, 128, 10), (4000, 512, 100)]  # subset rows, features, classes
SEARCHES = ["auto", "gp-hyperband", "hyperband"]
CHECKPOINT_BYTES = 64


def calls_a_second(call, callers):
    from tithe.selectors.actor import ActorSolver

    def repeat(_):
        solver = ActorSolver()
        while time.perf_counter() - started < SECONDS:
            call(solver)
        return solver.calls

    call(ActorSolver())
    started = time.perf_counter()
    with ThreadPoolExecutor(callers) as threads:
        return f"{sum(threads.map(repeat, range(callers))) / (time.perf_counter() - started):.0f}"


def glister_problem(rows, width, classes):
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
    return GlisterProblem(Glister(), pool, guide, rows, 64, 0)


def selections(_):
    """An actor serves four workers. Only the first is also asked by all the others, for what they share."""
    import ray

    from tithe.executors.selection_pool import WORKERS_PER_ACTOR, SelectionPool

    (actors := SelectionPool("benchmark")).assign("worker", ray.get_runtime_context().get_node_id())
    rows = []
    for sizes in PROBLEMS:
        problem = glister_problem(*sizes)
        rate = calls_a_second(lambda solver, problem=problem: solver.solve(problem), WORKERS_PER_ACTOR)
        rows.append(
            ["Selects {} rows, of {} features and {} classes".format(*sizes), WORKERS_PER_ACTOR, rate]
        )
    rate = calls_a_second(lambda solver: solver.share("key", problem), CALLERS)
    print_table(
        ["One actor", "Callers", "Calls a second"], [*rows, ["Hands out a shared selection", CALLERS, rate]]
    )
    actors.release("worker")


def waits(_):
    """Before each event, Tune shuffles every busy worker's future and waits on them all."""
    import ray

    never = ray.remote(num_cpus=0)(type("Busy", (), {"work": lambda self: time.sleep(3600)})).remote()
    rows, done = [], ray.put(None)
    for workers in (WORKERS, 100, 1000):
        futures, started = [done, *(never.work.remote() for _ in range(workers - 1))], time.thread_time()
        for _ in range(200):
            random.shuffle(futures)
            ray.wait(futures)
        rows.append([workers, f"{(time.thread_time() - started) / 200 * 1e3:.2f}"])
    print_table(["Busy workers", "CPU milliseconds of Tune's wait for one result"], rows)


def trials(options):
    from tithe.executors.ray_tune import run_tune
    from tithe.executors.ray_worker import Reply, TitheTrial
    from tithe.logs import configure_logging
    from tithe.masking import known_secrets
    from tithe.records.measurements import Measurement
    from tithe.records.trials import Outcome
    from tithe.spec import parse_spec
    from tithe.store.files import STORAGE_MARKER, study_files
    from tithe.store.schema import connect, migrate
    from tithe.store.studies import Store
    from tithe.store.writer import StudyWriter
    from tithe.study.driver import Launch

    class Instant(TitheTrial):
        """Saves a checkpoint, and reports the driver's CPU time so far as a metric."""

        def load(self, assignment, jobs):
            self.files, self.driver = study_files(storage, assignment.study_id), psutil.Process(driver)
            return Reply()

        def run(self, jobs, *_):
            (job,) = jobs
            self.files.write(job.save_to, bytes(CHECKPOINT_BYTES))
            metrics = {
                "loss": (job.config["x"] - job.config["y"]) ** 2,
                "cpu": sum(self.driver.cpu_times()[:2]),
            }
            times = {"started_at": datetime.now(UTC), "seconds": 1e-3, "training_seconds": 1e-3}
            return Reply([Outcome(measurements=[Measurement(metrics, job.epochs)], **times)])

    storage, driver, store = Settings().storage_root, os.getpid(), Store(engine := connect(Settings()))
    migrate(engine)
    configure_logging(as_json=True, secrets=known_secrets())
    gc.freeze()  # as a driver does
    space = {name: {"low": 0.0, "high": 1.0} for name in "uvwxy"}
    search = {"algorithm": options.part, "trials": options.trials, "max_epochs": 27, "space": space}
    document = {"train": "math:sqrt", "objective": "loss", "search": search, "final": {"top": 0}}
    study = store.add(parse_spec(document | {"subset": {"selector": "random"}}, Path()), "benchmark")
    store.launch(store.open_studies()[-1], slots=WORKERS)
    (files := study_files(storage, study.id)).create()
    files.write(STORAGE_MARKER, b"")
    launch = Launch(Settings(), study, StudyWriter(engine, study.id, 1), 0)
    if options.profile:
        with cProfile.Profile(time.thread_time) as profile:
            run_tune(launch, Instant)
        profile.dump_stats(options.profile)
    else:
        run_tune(launch, Instant)
    marks = np.array(
        sorted((each.started_at.timestamp(), each.metrics["cpu"]) for each in store.all_trials(study.id))
    )
    cells = [f"`{options.part}`", len(marks)]
    for quarter in np.array_split(marks, 4)[1::2]:  # every worker has started by the second
        seconds, cpu = (quarter[-1] - quarter[0]) / (len(quarter) - 1)
        cells.append(f"{1 / seconds:.0f} ({cpu * 1e3:.1f} ms)")
    print(f"| {' | '.join(map(str, cells))} |")


def main():
    parts = {"selection": selections, "waits": waits} | dict.fromkeys(SEARCHES, trials)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument(
        "--profile", type=os.path.abspath, help="a file for the driver's profile, by CPU time"
    )
    parser.add_argument("--part", help=argparse.SUPPRESS)
    if (options := parser.parse_args()).part:
        import ray

        ray.init(address="local", num_cpus=WORKERS, include_dashboard=False, log_to_driver=False)
        parts[options.part](options)
        return
    print(hardware("cpu"), "\n")
    for part in options.only:
        if part == next((each for each in options.only if each in SEARCHES), None):
            print("| Search | Results | A second (driver's CPU for each), second quarter | Last quarter |")
            print("|---|---|---|---|", flush=True)
        with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
            (home := Settings(home=folder).paths).create()
            variables = private_environment(home) | NO_SPARE_WORKERS  # Ray reads them when it is imported
            variables |= {"TITHE_HOME": folder, "OMP_NUM_THREADS": "1"}
            command = [sys.executable, "-m", "benchmarks.throughput", *sys.argv[1:], "--part", part]
            if subprocess.run(command, env=variables, stderr=log).returncode:
                sys.exit(Path(log.name).read_text()[-5000:])


if __name__ == "__main__":
    main()
