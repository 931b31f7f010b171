"""Studies on cheap functions, in the simulator."""

import math

from tests.specs import spec_of
from tithe.records.measurements import Measurement
from tithe.records.trials import Failure, Outcome
from tithe.search.schedulers.study import StudyScheduler
from tithe.search.simulator import simulate
from tithe.seeding import stream
from tithe.spec.plan import DataFacts, make_plan

BOWL = {name: {"low": 0.0, "high": 1.0} for name in "abc"}
MIXED = {
    "a": {"low": 1e-20, "high": 1.0, "log": True},
    "whole": {"low": 1, "high": 64, "log": True},
    "kind": {"choices": ["x", "y", None]},
    "extra": {"low": 0.0, "high": 1.0, "when": {"kind": "x"}},
    "fixed": 7,
}


def plan_of(algorithm, space=BOWL, seed=0, top=0, **budget):
    if algorithm == "darts-pt":
        space = space if isinstance(space, str) else "nas-bench-201"
    else:
        budget = {"min_epochs": 1, "max_epochs": 9} | budget
    spec = spec_of(
        model=None if isinstance(space, str) else "a:b",
        search={"algorithm": algorithm, "space": space} | budget,
        objective="loss",
        final={"top": top},
        seed=seed,
    )
    return make_plan(spec, DataFacts("classification", rare_class=False), gpu=False)


def bowl(config):
    return sum((config[name] - centre) ** 2 for name, centre in zip("abc", (0.2, 0.7, 0.4), strict=True))


def worker(function):
    """Its pace varies threefold between configurations. A loss that is NaN is a failure."""

    def run(job):
        seconds = (job.epochs - job.start_epoch) * stream("pace", job.config_id).uniform(1, 3)
        if math.isnan(loss := function(job.config)):
            return Outcome.failed(Failure.DIVERGED, "diverged").updated(seconds=seconds)
        found = f"cell {job.config_id % 3}" if job.origin == "supernet" else None
        return Outcome(
            measurements=[Measurement({"loss": loss + 0.1 / job.epochs}, job.epochs)],
            architecture=job.config.get("architecture", found),
            seconds=seconds,
        )

    return run


def run(plan, function, workers=1):
    return list(simulate(StudyScheduler(plan), worker(function), workers))
