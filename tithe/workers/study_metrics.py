"""A worker's part in a study's objectives and constraints."""

import hashlib
import json
from collections.abc import Callable
from functools import partial

from tithe.errors import TitheError
from tithe.hyperparameters import TRAINING
from tithe.records.jobs import Job
from tithe.spec import StudySpec
from tithe.spec.constraints import broken
from tithe.spec.objectives import FOOTPRINT
from tithe.store.files import Files
from tithe.workers.footprint import Footprint
from tithe.workers.trial import TrialContext

LATENCIES = "latencies"  # the folder, in a study's files
WITHOUT_EFFECT = {*TRAINING, "learning_rate", "dropout"}  # on a model in evaluation


def footprint_for(spec: StudySpec, job: Job, files: Files) -> Footprint:
    """Return what is to be measured of a job's model.

    A model is timed once in a study, so noise neither tells its trials apart nor rules out its finalist.
    """
    ignored = WITHOUT_EFFECT - {"batch_size"} if spec.train else WITHOUT_EFFECT  # a loop may time a batch
    shaping = {name: value for name, value in job.config.items() if name not in ignored}

    def remembered(parameters: int, measure: Callable[[], float]) -> float:
        key = hashlib.sha256(json.dumps([shaping, parameters], sort_keys=True).encode()).hexdigest()
        if not (stored := files.read(name := f"{LATENCIES}/{key}")):
            measured = repr(measure()).encode()
            if not (stored := files.read(name)):  # another worker may have been quicker
                files.write(name, stored := measured)
        return float(stored)

    names = [name for name in FOOTPRINT if name in spec.further_metrics]
    return Footprint(names, partial(broken, spec.constraints), remembered)


def check_metrics(spec: StudySpec, job: Job, trial: TrialContext) -> None:
    """Fail a trial that lacks a metric which an objective or a constraint names."""
    if job.action != "train" or (job.phase, job.origin) == ("search", "supernet"):
        return
    known = trial.facts.get("footprint", {}) | trial.measurements[-1].metrics
    if missing := next((name for name in spec.further_metrics if name not in known), None):
        advice = ". Call trial.measure(model, inputs), or report it" if spec.train else "; the log says why"
        raise TitheError(
            f"the trial has no {missing}, only {', '.join(known)}{advice if missing in FOOTPRINT else ''}"
        )
