"""What resuming a study means, by how it ended."""

from typing import Annotated, Any

from pydantic import Field

from tithe.results import Study, Trial
from tithe.search.brackets import count_configurations
from tithe.service.store import ConflictError, Store
from tithe.spec import StudySpec
from tithe.spec.fields import LONGEST_SECONDS, Seconds, Section, Whole
from tithe.spec.search import MOST_REPEATS, MOST_TRIALS, ConfigSearch, DartsPtSearch, budget_key


class Extension(Section):
    trials: Annotated[Whole, Field(ge=1, le=MOST_TRIALS)] | None = Field(
        None, description="More configurations to try."
    )
    time: Seconds | None = Field(None, description="Added to limits.time.")


def resume(store: Store, study_id: str, owner: str, more: Extension) -> Study:
    study = store.get(study_id)
    spec = StudySpec.model_validate(study.spec)
    if study.active:
        raise ConflictError(f"study {study_id} is {study.state} already")
    if study.state == "succeeded" and not more.trials and not (more.time and study.status):
        raise ConflictError(
            f"study {study_id} has succeeded; to extend it, "
            f"give it more {'time' if study.status else 'trials'}"
        )
    if more.trials:
        _check_room(spec, study, more.trials)
        key = budget_key(spec.search)
        study.spec["search"][key] += more.trials
    if spec.limits.time and more.time:
        study.spec["limits"]["time"] = min(
            max(spec.limits.time, study.cost.wall_seconds) + more.time, LONGEST_SECONDS
        )
    elif spec.limits.time and study.cost.wall_seconds >= spec.limits.time and study.state == "succeeded":
        raise ConflictError(f"study {study_id} has used up limits.time; give it more time too")
    elif more.time:
        raise ConflictError(f"study {study_id} has no limits.time to add to")
    trials = store.all_trials(study_id)
    return store.resume(
        study, owner, more.trials, _worth_keeping(trials) if study.state == "failed" else len(trials)
    )


def _check_room(spec: StudySpec, study: Study, trials: int) -> None:
    search = spec.search
    so_far: Any = getattr(search, budget_key(search))
    most = MOST_REPEATS if isinstance(search, DartsPtSearch) else MOST_TRIALS
    if so_far == "auto":
        raise ConflictError(f"study {study.id} has not begun, so there is nothing to extend")
    if so_far + trials > most:
        raise ConflictError(f"a study may have {most} trials, and this one has {so_far}")
    if isinstance(search, ConfigSearch) and so_far >= count_configurations(search.space):
        raise ConflictError(f"study {study.id} already covers its whole space")


def _worth_keeping(trials: list[Trial]) -> int:
    """A last phase in which nothing succeeded is begun again, since its cause may have been mended."""
    last = [trial for trial in trials if trial.phase == trials[-1].phase]
    hopeless = any(trial.state == "failed" for trial in last) and not any(
        trial.state == "succeeded" for trial in last
    )
    return last[0].number if hopeless and len(last) == len(trials) - last[0].number else len(trials)
