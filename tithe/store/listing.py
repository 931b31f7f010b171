"""Pages of studies and of trials, as JSON. Parsing and validating each item would be most of their cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from tithe.records.trials import TrialState
from tithe.store.schema import studies, trials
from tithe.store.studies import STUDY_COLUMNS, Store, as_study, as_trial, trial_form
from tithe.store.text import is_servable, load_json

KEPT_STUDIES = 4096
SHORTEST_PREFIX = 4  # of an id or a commit; a shorter word would match some by chance

_JSON_COLUMNS = {each.name for each in STUDY_COLUMNS if isinstance(each.type, sa.JSON)}
_STUDIES = sa.select(
    *(sa.cast(each, sa.Text) if each.name in _JSON_COLUMNS else each for each in STUDY_COLUMNS),
).order_by(studies.c.position.desc())
_TRIALS = (
    sa.select(trials.c.number, trials.c.state, trials.c.form, sa.cast(trials.c.record, sa.Text))
    .where(trials.c.study_id == sa.bindparam("study"), trials.c.number >= sa.bindparam("cursor"))
    .order_by(trials.c.number)
    .limit(sa.bindparam("count"))
)


@dataclass(frozen=True)
class StudyFilter:
    """Which studies to list. Every part that is given must hold."""

    text: str = ""
    states: Sequence[str] = ()
    owner: str | None = None
    since: datetime | None = None
    before: datetime | None = None

    def conditions(self) -> Iterator[sa.ColumnElement[bool]]:
        for word in self.text.casefold().split():
            named = (each.contains(word, autoescape=True) for each in (studies.c.keywords, studies.c.owner))
            hashes = (studies.c.id, studies.c.commit) if len(word) >= SHORTEST_PREFIX else ()
            yield sa.or_(*named, *(each.startswith(word, autoescape=True) for each in hashes))
        if self.states:
            yield studies.c.state.in_(self.states)
        if self.owner:
            yield studies.c.owner == self.owner.lower()
        if self.since:
            yield studies.c.created_at >= _timestamp(self.since)
        if self.before:
            yield studies.c.created_at < _timestamp(self.before)


def studies_page(store: Store, wanted: StudyFilter, limit: int, cursor: int | None) -> bytes:
    """A `Page` of studies, newest first."""
    query = _STUDIES.where(*wanted.conditions()).limit(limit + 1)
    rows = store.read(query if cursor is None else query.where(studies.c.position <= cursor))
    dashboard = store.dashboard()
    # A running study's time is that of the moment.
    items = [
        (_study if row.state == "running" else _kept_study)(tuple(row), dashboard) for row in rows[:limit]
    ]
    return _page(items, rows[limit].position if rows[limit:] else None)


def trials_page(store: Store, study_id: str, limit: int, cursor: int | None) -> bytes:
    """A `Page` of a study's trials, in order."""
    study_state, current = store.value(study_id, "state"), trial_form()
    rows = store.read(_TRIALS, study=study_id, cursor=cursor or 0, count=limit + 1)
    items = [
        text
        # Any other needs its error masked, its state checked, its newer fields added or its text mended.
        if form == current and state == TrialState.SUCCEEDED and is_servable(text)
        else as_trial(load_json(text), study_state).model_dump_json()
        for _, state, form, text in rows[:limit]
    ]
    return _page([each.encode() for each in items], rows[limit].number if rows[limit:] else None)


def _study(row: tuple[Any, ...], dashboard: str | None) -> bytes:
    values = {
        column.name: load_json(value) if column.name in _JSON_COLUMNS else value
        for column, value in zip(STUDY_COLUMNS, row, strict=True)
    }
    return as_study(values, dashboard).model_dump_json().encode()


_kept_study = lru_cache(KEPT_STUDIES)(_study)  # by its whole row, so that it cannot go stale


def _page(items: list[bytes], following: int | None) -> bytes:
    return b'{"items":[%s],"next":%s}' % (
        b",".join(items),
        b"null" if following is None else b"%d" % following,
    )


def _timestamp(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
