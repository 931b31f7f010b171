"""What resuming a study means, by how it ended."""

from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import Field

from tithe.records.jobs import Job
from tithe.records.studies import Resumption, Study, Summary
from tithe.records.trials import Trial
from tithe.search.schedulers.brackets import count_configurations
from tithe.spec.fields import LONGEST_SECONDS, Seconds, Section, Whole
from tithe.spec.plan import AddedTrials, Plan
from tithe.spec.search import MAX_REPEATS, MAX_TRIALS, ConfigSearch, SupernetSearch, budget_key
from tithe.store.studies import ConflictError, Store


class Extension(Section):
    """What a resume adds to a study's budget."""

    trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] | None = Field(
        None, description="More configurations to try."
    )
    time: Seconds | None = Field(None, description="Added to limits.time.")


def resume(store: Store, study_id: str, controller: str, more: Extension) -> Study:
    """Queue a study again. What an unfinished resumption added counts towards `more`."""
    study = store.get(study_id)
    plan = Plan.model_validate(study.plan)
    if study.active:
        raise ConflictError(f"study {study_id} is {study.state} already")
    if study.fulfilled and not more.trials and not (more.time and study.status):
        raise ConflictError(
            f"study {study_id} has succeeded; to extend it, "
            f"give it more {'time' if study.status else 'trials'}"
        )
    trials = store.all_trials(study_id)
    attempt = max((trial.attempt for trial in trials), default=0) + 1
    resumption = study.resumption or Resumption(trials=0, time=0, earlier=_earlier(study), attempt=attempt)
    latest = [trial for trial in trials if trial.attempt >= resumption.attempt]
    undone = _failed_phases(trials) | _failed_phases(latest) if study.error or study.extension else set()
    change = more.trials - resumption.trials if more.trials else 0
    if change < 0 and not any(trial.succeeded for trial in latest):
        undone |= {trial.number for trial in latest}
    if change > 0:
        _check_room(plan, study, change)
    kept = len(trials)
    while kept - 1 in undone and not (study.final and study.final.trial == kept - 1):
        kept -= 1
    plan, change = _extended(plan, kept, change)
    plan = plan.with_values("limits", time=_time_limit(plan, study, more.time, resumption.time))
    if not kept:  # nothing of it is left, so even its data may have changed
        study = study.model_copy(update=dict(Summary()))
    study.plan = plan.model_dump(mode="json")
    study.progress = study.progress.model_copy(update={"phase": "starting"})
    added = {"trials": resumption.trials + change, "time": more.time or resumption.time}
    study.resumption = resumption.model_copy(update=added | {"attempt": attempt})
    again = [Job.of(trial).as_trial(trial.attempt) for trial in trials[:kept] if trial.number in undone]
    return store.resume(study, controller, kept, again)


def _earlier(study: Study) -> Literal["complete", "stopped early"] | None:
    if study.state != "succeeded":
        return None
    return "stopped early" if study.status else "complete"


def _extended(plan: Plan, kept: int, change: int) -> tuple[Plan, int]:
    """The plan with `change` more trials, and the change made: an extension that has begun cannot shrink."""
    begun = [each for each in plan.extensions if each.at < kept]
    waiting = sum(each.trials for each in plan.extensions if each.at >= kept)
    if change := max(change, -waiting):
        key = budget_key(plan.search)
        plan = plan.with_values("search", **{key: getattr(plan.search, key) + change})
    added = [AddedTrials(at=kept, trials=waiting + change)] if waiting + change else []
    return plan.model_copy(update={"extensions": begun + added}), change


def _time_limit(plan: Plan, study: Study, more: float | None, added_before: float) -> float | None:
    limit, used = plan.limits.time, study.cost.wall_seconds
    if limit and more:
        return min(max(limit - added_before, used) + more, LONGEST_SECONDS)
    if limit and used >= limit and study.state == "succeeded":
        raise ConflictError(f"study {study.id} has used up limits.time; give it more time too")
    if more:
        raise ConflictError(f"study {study.id} has no limits.time to add to")
    return limit


def _check_room(plan: Plan, study: Study, trials: int) -> None:
    search = plan.search
    so_far: Any = getattr(search, budget_key(search))
    most = MAX_REPEATS if isinstance(search, SupernetSearch) else MAX_TRIALS
    if so_far == "auto":
        raise ConflictError(f"study {study.id} has not begun, so there is nothing to extend")
    if so_far + trials > most:
        raise ConflictError(f"a study may have {most} trials, and this one has {so_far}")
    if isinstance(search, ConfigSearch) and so_far >= count_configurations(search):
        raise ConflictError(f"study {study.id} already covers its whole space")


def _failed_phases(trials: list[Trial]) -> set[int]:
    """The numbers of the trials in the last phases in which nothing succeeded, if any of them failed.

    They are begun again, since their cause may have been mended.
    """
    found: list[Trial] = []
    for _, group in groupby(reversed(trials), key=lambda trial: trial.phase):
        phase = list(group)
        if any(trial.succeeded for trial in phase):
            break
        found += phase
    return {trial.number for trial in found} if any(trial.ended for trial in found) else set()
