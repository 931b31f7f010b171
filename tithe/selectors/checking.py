"""GLISTER's check: it works hard at choosing only while the training rows differ from the guide rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from tithe.data.dataset import Indices
from tithe.seeding import stream
from tithe.selectors.adaptive import Adaptive
from tithe.selectors.base import LastLayer, Learner, Selection, Selector, subset_size
from tithe.selectors.baselines import next_rows
from tithe.selectors.mismatch import class_weights, margin_losses, mismatch

CHECKED_ROWS = 500  # of the subset; a check chooses among twice as many candidates


class ScoredProblem(Protocol):
    """A selection among candidates that have been scored, as have some guide rows."""

    @property
    def candidates(self) -> LastLayer:
        """The candidates' scores."""

    @property
    def guide(self) -> LastLayer:
        """The guide rows' scores."""

    def shares(self) -> list[tuple[Indices, int]]:
        """Return the groups of candidates that compete, each with its part of the budget."""

    def __call__(self) -> Selection: ...


MakeProblem = Callable[[Learner, Indices, int, np.random.Generator], ScoredProblem]


@dataclass(frozen=True)
class CheckedProblem:
    """Measures the mismatch, then drops the likeliest wrong labels or solves the plain problem."""

    plain: ScoredProblem

    def __call__(self) -> Selection:
        own = margin_losses(self.plain.candidates)
        found = mismatch(own, margin_losses(self.plain.guide))
        if found > 0:  # a wrong label's gradient is large, so it would often win by its gain
            kept = [rows[np.argsort(own[rows], kind="stable")[:count]] for rows, count in self.plain.shares()]
            return Selection(np.concatenate(kept), mismatch=found)
        return replace(self.plain(), mismatch=found)


def drawn(learner: Learner, turn: int, count: int, spare: int = 0) -> Indices:
    """Return `count + spare` distinct rows in random order, with the classes near the guide's shares."""
    labels = learner.train_labels
    weights = class_weights(labels, learner.guide_labels)
    if weights is None:
        return next_rows(learner.seed, len(labels), turn, count, spare)
    rng, size = stream(learner.seed, "weighted", turn), count + spare
    return rng.permutation(
        np.argpartition(rng.exponential(size=len(labels)) / weights[labels], size - 1)[:size]
    )


def checked_selection(
    glister: Adaptive, make_problem: MakeProblem, learner: Learner, epoch: int
) -> Selection:
    """Select an epoch's rows. Until a mismatch is found, score a few each time the epochs double."""
    rows, turn, notes = len(learner.train_labels), epoch // glister.refresh, learner.notes
    budget, rng = subset_size(glister.fraction, rows), stream(learner.seed, "check", epoch)

    def choose(pool: Indices, count: int) -> Indices:
        chosen = learner.solver.solve(CheckedProblem(make_problem(learner, pool, count, rng)))
        notes.update(mismatch=chosen.mismatch, checked_at=epoch)
        return pool[chosen.rows]

    if not notes.get("mismatch"):
        if epoch < 2 * notes.get("checked_at", 0):
            return Selection(drawn(learner, turn, budget))
        checked = min(budget, CHECKED_ROWS)
        pool = drawn(learner, turn, budget, spare=min(checked, rows - budget))
        kept = choose(pool[budget - checked :], checked)
        if not notes["mismatch"]:
            return Selection(np.concatenate([pool[: budget - checked], kept]))
    size = glister.pool_size(budget, rows)
    if notes["mismatch"] > 0:  # just enough to replace the wrong labels: more would push out hard rows too
        size = min(size, math.ceil(budget / (1 - notes["mismatch"])))
    return Selection(choose(drawn(learner, turn, size), budget))


def guide_difference(selector: Selector, learner: Learner) -> str | None:
    """Say how the selector's check has found the training rows to differ from the guide rows, if it has."""
    if not getattr(selector, "check", False):
        return None
    found = learner.notes.get("mismatch", 0)
    if found > 0:
        return f"about {found:.0%} of the training labels fit worse than the guide rows' do"
    if len(learner.guide_labels) and class_weights(learner.train_labels, learner.guide_labels) is not None:
        return "the classes have other shares among the guide rows"
    return "the guide rows are harder than the training rows" if found else None
