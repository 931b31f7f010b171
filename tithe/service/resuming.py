"""What resuming a study means, by how it ended."""

from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import Field

from tithe.records.studies import Event, Resumption, Study, Summary
from tithe.search.schedulers.brackets import count_configurations
from tithe.spec import StudySpec
from tithe.spec.fields import LONGEST_SECONDS, Seconds, Section, Whole
from tithe.spec.search import MAX_REPEATS, MAX_TRIALS, ConfigSearch, DartsPtSearch, budget_key
from tithe.store.studies import ConflictError, Store


class Extension(Section):
    trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] | None = Field(
        None, description="More configurations to try."
    )
    time: Seconds | None = Field(None, description="Added to limits.time.")


def resume(store: Store, study_id: str, owner: str, more: Extension) -> Study:
    """Queue a study again. What an unfinished resumption added counts towards `more`."""
    study = store.get(study_id)
    spec, unfinished = StudySpec.model_validate(study.spec), study.resumption
    if study.active:
        raise ConflictError(f"study {study_id} is {study.state} already")
    if study.fulfilled and not more.trials and not (more.time and study.status):
        raise ConflictError(
            f"study {study_id} has succeeded; to extend it, "
            f"give it more {'time' if study.status else 'trials'}"
        )
    events, extensions = store.history(study_id)
    resumption = unfinished or Resumption(trials=0, time=0, earlier=_earlier(study), position=len(events))
    since, position = resumption.position, len(events)
    if study.error or study.extension:
        position = min(_worth_keeping(events, 0), _worth_keeping(events, since))
    change = more.trials - resumption.trials if more.trials else 0
    if change < 0 and not _any_in(events[since:], "succeeded"):
        position = min(position, since)
    if change > 0:
        _check_room(spec, study, change)
    extensions, change = _extended(extensions, position, change)
    if change:
        study.spec["search"][budget_key(spec.search)] += change
    study.spec["limits"]["time"] = _time_limit(spec, study, more.time, resumption.time)
    if not position:  # nothing of it is left, so even its data may have changed
        study = study.model_copy(update=dict(Summary()))
    study.progress = study.progress.model_copy(update={"phase": "starting"})
    added = {"trials": resumption.trials + change, "time": more.time or resumption.time}
    study.resumption = resumption.model_copy(update=added | {"position": position})
    return store.resume(study, owner, extensions)


def _earlier(study: Study) -> Literal["complete", "stopped early"] | None:
    if study.state != "succeeded":
        return None
    return "stopped early" if study.status else "complete"


def _extended(
    extensions: list[dict[str, int]], position: int, change: int
) -> tuple[list[dict[str, int]], int]:
    """The extensions with `change` more trials, and the change made: those that have begun cannot shrink."""
    begun = [each for each in extensions if each["at"] < position]
    waiting = [each["trials"] for each in extensions if each["at"] >= position]
    change = max(change, -sum(waiting))
    trials = sum(waiting) + change
    return begun + ([{"at": position, "trials": trials}] if trials else []), change


def _time_limit(spec: StudySpec, study: Study, more: float | None, added_before: float) -> float | None:
    limit, used = spec.limits.time, study.cost.wall_seconds
    if limit and more:
        return min(max(limit - added_before, used) + more, LONGEST_SECONDS)
    if limit and used >= limit and study.state == "succeeded":
        raise ConflictError(f"study {study.id} has used up limits.time; give it more time too")
    if more:
        raise ConflictError(f"study {study.id} has no limits.time to add to")
    return limit


def _check_room(spec: StudySpec, study: Study, trials: int) -> None:
    search = spec.search
    so_far: Any = getattr(search, budget_key(search))
    most = MAX_REPEATS if isinstance(search, DartsPtSearch) else MAX_TRIALS
    if so_far == "auto":
        raise ConflictError(f"study {study.id} has not begun, so there is nothing to extend")
    if so_far + trials > most:
        raise ConflictError(f"a study may have {most} trials, and this one has {so_far}")
    if isinstance(search, ConfigSearch) and so_far >= count_configurations(search.space):
        raise ConflictError(f"study {study.id} already covers its whole space")


def _worth_keeping(events: list[Event], since: int) -> int:
    """The journal's length without its last phases after `since` in which nothing succeeded.

    They are begun again, since their cause may have been mended.
    """
    position = len(events)
    for _, group in groupby(reversed(events[since:]), key=lambda event: event[1].phase):
        if _any_in(phase := list(group), "succeeded"):
            break
        position -= len(phase)
    return position if _any_in(events[position:], "failed") else len(events)


def _any_in(events: list[Event], state: str) -> bool:
    return any(trial.state == state for _, trial in events)
