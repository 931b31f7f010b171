"""What a new study takes from others: their findings, or one of their trials to train in full."""

import json
from typing import Any

from tithe.search.feasibility import is_infeasible
from tithe.search.findings import findings
from tithe.search.ranking import found_config
from tithe.service.submission import Submission
from tithe.spec import Problem, SpecError, StudySpec
from tithe.spec.constraints import broken
from tithe.spec.earlier import EARLIER_STUDIES
from tithe.spec.plan import Plan
from tithe.store.files import CODE, OBJECTS, study_files
from tithe.store.studies import ConflictError, NotFoundError, Store

MAX_NAME = 100


def earlier_findings(store: Store, spec: StudySpec) -> bytes | None:
    """Copy what the studies in `search.learn_from` have found so far."""
    found, problems = [], []
    for number, study_id in enumerate(getattr(spec.search, "learn_from", ())):
        try:
            study = findings(store.all_trials(study_id), Plan.model_validate(store.get(study_id).plan))
        except NotFoundError as error:
            problems.append(Problem.at(["search", "learn_from", number], f"{error}; `tithe ls` lists them"))
            continue
        if not study.leaders:
            problems.append(Problem.at(["search", "learn_from", number], f"study {study_id} has no result"))
        found.append(study)
    if problems:
        raise SpecError(problems)
    return EARLIER_STUDIES.dump_json(found) if found else None


def training_of(store: Store, storage: str, study_id: str, number: int) -> Submission:
    """The submission of a study that trains one trial's configuration as a finalist, and no other."""
    plan, trials = Plan.model_validate(store.get(study_id).plan), store.all_trials(study_id)
    if number >= len(trials):
        raise NotFoundError(f"study {study_id} has no trial {number}")
    if is_infeasible(trial := trials[number], plan):
        raise ConflictError(f"trial {number} is infeasible: {broken(plan.constraints, trial.metrics)}")
    if not trial.succeeded:
        raise ConflictError(f"trial {number} has no result to train: its state is {trial.state}")
    document: dict[str, Any] = plan.model_dump(mode="json", include=set(StudySpec.model_fields))
    if "latency" in trial.footprint and "latency" in plan.constraints and not plan.final.config:
        document["constraints"]["latency"] = {
            "min": 0
        }  # a second timing must not rule out what the first allowed
    document |= {
        "name": f"{plan.name[: MAX_NAME - 12]} trial {number}",
        "model": plan.network or None,
        "search": {
            "space": {name: {"value": value} for name, value in found_config(trial).items()},
            "max_epochs": plan.final.epochs,
        },
        "final": document["final"] | {"top": 1},
    }
    files = study_files(storage, study_id)
    return Submission(json.dumps(document).encode(), files.read(CODE), files.read(OBJECTS))
