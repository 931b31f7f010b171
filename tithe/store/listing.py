"""Pages of studies and of trials, as JSON. Parsing and validating each item would be most of their cost."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from tithe.store.schema import studies, trials
from tithe.store.studies import STUDY_COLUMNS, Store, as_study, as_trial, trial_form
from tithe.store.text import load_json

KEPT_STUDIES = 5000  # of about 6 kB each
SHORTEST_PREFIX = 4  # of an id or a commit; a shorter word would match some by chance

_LISTED = sa.select(studies.c.id, studies.c.revision, studies.c.position).order_by(studies.c.position.desc())
_WHOLE = sa.select(*STUDY_COLUMNS, studies.c.revision).where(studies.c.id.in_(sa.bindparam("ids")))
_TRIALS = (
    sa.select(trials.c.number, trials.c.form, sa.cast(trials.c.record, sa.Text))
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


class StudyPages:
    """Lists studies. Each one's JSON is kept until its row changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._kept: dict[tuple[str, int, str | None], bytes] = {}

    def page(self, wanted: StudyFilter, limit: int, cursor: int | None) -> bytes:
        """A `Page` of studies, newest first."""
        query = _LISTED.where(*wanted.conditions()).limit(limit + 1)
        rows = self._store.read(query if cursor is None else query.where(studies.c.position <= cursor))
        with self._lock:  # or clients that ask together would each make the same items
            items = self._items(rows[:limit], self._store.dashboard())
        return _page(b",".join(items), rows[limit].position if rows[limit:] else None)

    def _items(self, rows: Sequence[Any], dashboard: str | None) -> list[bytes]:
        items = {name: self._kept.get((name, revision, dashboard)) for name, revision, _ in rows}
        if missing := [name for name, item in items.items() if item is None]:
            if len(self._kept) > KEPT_STUDIES:
                self._kept.clear()
            for row in self._store.read(_WHOLE, ids=missing):
                items[row.id] = item = as_study(row._mapping, dashboard).model_dump_json().encode()
                if row.state != "running":  # whose time is that of the moment
                    self._kept[row.id, row.revision, dashboard] = item
        return [item for item in items.values() if item]  # one may have been deleted meanwhile


def trials_page(store: Store, study_id: str, limit: int, cursor: int | None) -> bytes:
    """A `Page` of a study's trials, in order."""
    study_state, current = store.value(study_id, "state"), trial_form()
    rows = store.read(_TRIALS, study=study_id, cursor=cursor or 0, count=limit + 1)
    items = [
        text if form == current else as_trial(load_json(text), study_state).model_dump_json()
        for _, form, text in rows[:limit]
    ]
    return _page(",".join(items).encode(), rows[limit].number if rows[limit:] else None)


def _page(items: bytes, following: int | None) -> bytes:
    return b"".join([b'{"items":[', items, b'],"next":', to_json(following), b"}"])


def _timestamp(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
