"""A study's search on one core, timed in CPU seconds, so that other work on the machine does not count."""

import math
import tempfile
import time
from pathlib import Path

from tithe.search.ranking import contenders, found_config
from tithe.search.schedulers.study import StudyScheduler
from tithe.search.trials import Trials
from tithe.selectors.base import LocalSolver
from tithe.settings import Home
from tithe.spec import parse_spec
from tithe.spec.plan import Plan, make_plan
from tithe.store.files import Files
from tithe.study.data import data_facts
from tithe.workers.runner import JobRunner
from tithe.workers.study_data import load_splits


def planned(document, folder):
    """The plan of a study whose modules can be imported, and its splits."""
    (home := Home(folder)).create()
    spec = Plan.of(parse_spec(document, Path.cwd()))
    splits = load_splits(spec, home, "benchmark")
    return make_plan(spec, data_facts(spec, splits), gpu=False), splits


def search(document, folder, seconds=math.inf):
    """The best configuration, the seconds taken and the trials trained. No trial begins after `seconds`."""
    plan, _ = planned(document | {"final": {"top": 0}}, folder)
    scheduler, trials = StudyScheduler(plan), Trials()
    with tempfile.TemporaryDirectory() as scratch:
        runner = JobRunner(plan, Home(folder), Files(Path(scratch)), "benchmark", gpus=0)
        started = time.process_time()
        while time.process_time() - started < seconds and (job := scheduler.next_job(trials)):
            trials.put(job.as_trial().with_outcome(runner.run(job, LocalSolver()), plan.objective))
    if not (ranked := contenders(trials, plan)):
        raise RuntimeError(trials[-1].error)
    return found_config(ranked[0]), time.process_time() - started, sum(trial.succeeded for trial in trials)
