"""GLISTER: train on the rows whose gradients most reduce the loss on the guide rows."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tithe.data.dataset import Indices, stratified_split
from tithe.selectors.adaptive import Adaptive
from tithe.selectors.base import LastLayer, Learner, Selection, class_budgets, subset_size
from tithe.selectors.checking import checked_selection, drawn
from tithe.selectors.greedy import GREEDY
from tithe.selectors.lookahead import Lookahead

PUBLISHED_ROUNDS = 15
MAX_TOURNAMENT_ROUNDS = 100
ROUND_REACH = 2.0  # about how far one round may move the guide logits; see docs/selection.md


@dataclass(frozen=True)
class Glister(Adaptive):
    """Selects the rows whose gradients most reduce the guide rows' loss."""

    guide_rows: int | Literal["all"] = 1000
    greedy: Literal["tournament", "rounds", "stochastic"] = "tournament"
    rounds: int | Literal["auto"] = "auto"
    gradient: Literal["last-layer", "bias"] = "last-layer"
    per_class: bool = False
    step: float | Literal["auto"] = "auto"
    check: bool = True  # for the tournament alone: the other two are the published methods

    @property
    def _checks(self) -> bool:
        return self.check and self.greedy == "tournament"

    def _first(self, learner: Learner) -> Selection | None:
        if not self._checks:
            return super()._first(learner)
        return Selection(drawn(learner, 0, subset_size(self.fraction, len(learner.train_labels))))

    def _refreshed(self, learner: Learner, epoch: int) -> Selection:
        return (
            checked_selection(self, self.problem, learner, epoch)
            if self._checks
            else super()._refreshed(learner, epoch)
        )

    def problem(
        self, learner: Learner, pool: Indices, budget: int, rng: np.random.Generator
    ) -> "GlisterProblem":
        available = len(learner.guide_labels)
        size = available if self.guide_rows == "all" else min(available, self.guide_rows)
        guide, _ = stratified_split(learner.guide_labels, size, rng)
        return GlisterProblem(
            settings=self,
            candidates=self._needed(learner.score("train", pool)),
            guide=self._needed(learner.score("guide", guide)),
            budget=budget,
            batch_size=learner.batch_size,
            seed=int(rng.integers(2**32)),
        )

    def _needed(self, scores: LastLayer) -> LastLayer:
        """The bias is the weight of a constant feature, so bias-only gains need no others."""
        if self.gradient == "last-layer":
            return scores
        return LastLayer(scores.features[..., :0], scores.logits, scores.labels)


@dataclass(frozen=True)
class GlisterProblem:
    """One GLISTER selection among scored candidates."""

    settings: Glister
    candidates: LastLayer
    guide: LastLayer
    budget: int
    batch_size: int
    seed: int

    def __call__(self) -> Selection:
        rng = np.random.default_rng(self.seed)
        if not self.settings.per_class:
            return Selection(self._choose(self.candidates, self.guide, self.budget, rng))
        chosen = []
        for members, budget in self.shares():
            labels = self.candidates.row_labels[members]  # one class, or a band of a regression's targets
            known = self.guide.row_labels
            guides = np.flatnonzero((known >= labels.min()) & (known <= labels.max()))
            guide = self.guide.take(guides) if len(guides) else self.guide
            chosen.append(members[self._choose(self.candidates.take(members), guide, budget, rng)])
        return Selection(np.concatenate(chosen))

    def shares(self) -> list[tuple[Indices, int]]:
        """Return the groups of candidates that compete, each with its part of the budget."""
        labels = self.candidates.row_labels
        if self.settings.per_class:
            return class_budgets(labels, self.budget)
        return [(np.arange(len(labels)), self.budget)]

    def _choose(
        self, candidates: LastLayer, guide: LastLayer, budget: int, rng: np.random.Generator
    ) -> Indices:
        rounds = self._rounds(budget)
        lookahead = Lookahead(candidates, guide, self._step(guide, budget / rounds))
        return GREEDY[self.settings.greedy](lookahead, len(candidates.labels), budget, rounds, rng)

    def _rounds(self, budget: int) -> int:
        if self.settings.greedy == "stochastic":
            return budget
        if self.settings.rounds != "auto":
            return min(budget, self.settings.rounds)
        if self.settings.greedy == "rounds":
            return min(budget, PUBLISHED_ROUNDS)
        return min(math.ceil(budget / self.batch_size), MAX_TOURNAMENT_ROUNDS)

    def _step(self, guide: LastLayer, rows_per_round: float) -> float:
        if self.settings.step != "auto":
            return self.settings.step
        squared_norm = 1 + float(np.square(guide.features).sum(axis=-1).mean())
        return ROUND_REACH / (max(rows_per_round, self.batch_size) * squared_norm)
