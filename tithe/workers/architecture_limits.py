"""In an architecture search, `parameters` and `latency` are those of the finalist's network."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tithe.data.device import DeviceData
from tithe.hyperparameters import Config, merged, with_defaults
from tithe.models.build import build_model
from tithe.models.catalog import BUILTIN_MODELS, settings_of
from tithe.models.choices import recording
from tithe.records.jobs import Job
from tithe.spec import StudySpec
from tithe.spec.constraints import broken
from tithe.spec.objectives import FOOTPRINT
from tithe.spec.search import ConfigSearch
from tithe.store.files import Files
from tithe.workers.device_model import DeviceModel
from tithe.workers.footprint import Footprint
from tithe.workers.hooks import Hooks
from tithe.workers.study_metrics import footprint_for
from tithe.workers.trainables.budget import Limits, Metrics


@dataclass(frozen=True)
class _OfFinalist(Footprint):
    measure: Callable[[], Metrics] = dict

    def of(self, *_: Any, **__: Any) -> Metrics:
        return self.measure()


def measuring(spec: StudySpec, job: Job, data: DeviceData | None, files: Files) -> dict[str, Any]:
    """Return the `footprint` and the `limits` of a job's controls."""
    footprint = footprint_for(spec, job, files)
    if isinstance(spec.search, ConfigSearch) or job.phase == "final" or not (data and footprint.names):
        return {"footprint": footprint}
    measure = partial(_measure_finalist, spec, job, data, files)
    bounds = {
        name: (-math.inf if each.min is None else each.min, math.inf if each.max is None else each.max)
        for name, each in spec.constraints.items()
        if name in FOOTPRINT
    }
    return {
        "footprint": _OfFinalist(**vars(footprint), measure=partial(measure, job.config)),
        "limits": Limits(bounds, measure, partial(broken, spec.constraints)) if bounds else None,
    }


def _measure_finalist(spec: StudySpec, job: Job, data: DeviceData, files: Files, found: Config) -> Metrics:
    """Its latency is stored under the finalist's own key, so noise cannot rule that one out later."""
    config, name = merged(found, spec.final.config), spec.network
    settings = with_defaults(config, settings_of(name))
    with recording(None):
        network = build_model(name, settings, data.info)
    model = DeviceModel(
        network, data, settings["batch_size"], spec.resources.precision, Hooks(), name in BUILTIN_MODELS
    )
    footprint = replace(footprint_for(spec, replace(job, config=config), files), objection=lambda _: None)
    return footprint.of(network, model.run_one_row, data.device)
