"""GLISTER: train on the rows whose gradients most reduce the loss on the guide rows."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tithe.data.dataset import Indices, apportion, stratified_split
from tithe.seeding import derive_seed, stream
from tithe.selectors.base import LastLayer, Learner, subset_size
from tithe.selectors.baselines import Full, Random
from tithe.selectors.greedy import GREEDY
from tithe.selectors.lookahead import Lookahead

PUBLISHED_ROUNDS = 15
MOST_TOURNAMENT_ROUNDS = 100
ROUND_REACH = 2.0


@dataclass(frozen=True)
class Glister:
    """The defaults draw a fresh pool every epoch. docs/selection.md explains each setting."""

    fraction: float = 0.1
    refresh: int = 1
    pool: float | Literal["all"] = 2.0
    guide_rows: int | Literal["all"] = 1000
    greedy: Literal["tournament", "rounds", "stochastic"] = "tournament"
    rounds: int | Literal["auto"] = "auto"
    gradient: Literal["last-layer", "bias"] = "last-layer"
    per_class: bool = False
    step: float | Literal["auto"] = "auto"
    warm_start: float = 0.0

    def select(self, learner: Learner, epoch: int) -> Indices | None:
        # A warm start spends the cost of its share of the subset epochs on fewer full-data epochs.
        skipped_to = math.floor(self.warm_start * learner.total_epochs)
        if epoch < math.ceil(round(self.fraction * skipped_to, 6)):
            return Full().select(learner, epoch)
        if epoch < skipped_to:
            return np.arange(0)
        if epoch == 0:  # untrained weights say nothing about the rows
            return Random(self.fraction).select(learner, epoch)
        if (epoch - skipped_to) % self.refresh:
            return None
        return self.refreshed(learner, epoch)

    def refreshed(self, learner: Learner, epoch: int) -> Indices:
        rows, guide_rows = len(learner.train_labels), len(learner.guide_labels)
        budget = subset_size(self.fraction, rows)
        if budget == rows:
            return np.arange(rows)
        rng = stream(learner.seed, "pool", epoch)
        pool_size = rows if self.pool == "all" else min(rows, round(self.pool * budget))
        guide_size = guide_rows if self.guide_rows == "all" else min(guide_rows, self.guide_rows)
        pool = rng.choice(rows, pool_size, replace=False)
        guide, _ = stratified_split(learner.guide_labels, guide_size, rng)
        problem = GlisterProblem(
            settings=self,
            candidates=self._needed(learner.score("train", pool)),
            guide=self._needed(learner.score("guide", guide)),
            budget=budget,
            batch_size=learner.batch_size,
            seed=derive_seed(learner.seed, "greedy", epoch),
        )
        return pool[learner.solve(problem)]

    def _needed(self, scores: LastLayer) -> LastLayer:
        """The bias is the weight of a constant feature, so bias-only gains need no others."""
        if self.gradient == "last-layer":
            return scores
        return LastLayer(np.empty((len(scores.labels), 0), np.float32), scores.logits, scores.labels)


@dataclass(frozen=True)
class GlisterProblem:
    """One selection, complete in itself: it needs neither the model nor the data."""

    settings: Glister
    candidates: LastLayer
    guide: LastLayer
    budget: int
    batch_size: int
    seed: int

    def __call__(self) -> Indices:
        rng = np.random.default_rng(self.seed)
        if not self.settings.per_class:
            return self._choose(self.candidates, self.guide, self.budget, rng)
        chosen = []
        for label, budget in enumerate(apportion(self.budget, np.bincount(self.candidates.labels))):
            if budget:
                members = np.flatnonzero(self.candidates.labels == label)
                guides = np.flatnonzero(self.guide.labels == label)
                guide = self.guide.take(guides) if len(guides) else self.guide
                chosen.append(members[self._choose(self.candidates.take(members), guide, int(budget), rng)])
        return np.concatenate(chosen)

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
        return min(math.ceil(budget / self.batch_size), MOST_TOURNAMENT_ROUNDS)

    def _step(self, guide: LastLayer, rows_per_round: float) -> float:
        if self.settings.step != "auto":
            return self.settings.step
        squared_norm = 1 + float(np.square(guide.features).sum(axis=1).mean())
        return ROUND_REACH / (max(rows_per_round, self.batch_size) * squared_norm)
