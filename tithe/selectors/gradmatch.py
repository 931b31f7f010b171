"""GradMatch: weighted rows whose gradients add up to those of all the candidates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import Indices
from tithe.selectors.adaptive import Adaptive
from tithe.selectors.base import Floats, LastLayer, Learner, Problem, Selection, class_budgets, divide
from tithe.selectors.lookahead import residuals

Doubles = NDArray[np.float64]

PUBLISHED_RIDGE = {"batch": 0.0, "class": 0.5}
TOLERANCE = 1e-4
# Larger problems are matched in random parts, which bounds memory and the cubic cost of the solves.
MAX_PICKS, MAX_ROWS, MAX_BATCHES = 256, 3000, 512


@dataclass(frozen=True)
class GradMatch(Adaptive):
    """Selects weighted rows whose gradient matches that of all the candidates."""

    per: Literal["batch", "class"] = "batch"
    ridge: float | Literal["auto"] = "auto"

    def problem(self, learner: Learner, pool: Indices, budget: int, rng: np.random.Generator) -> Problem:
        candidates = learner.score("train", pool)
        return GradMatchProblem(self, candidates, budget, learner.batch_size, int(rng.integers(2**32)))


@dataclass(frozen=True)
class GradMatchProblem:
    """One GRAD-MATCH selection among scored candidates."""

    settings: GradMatch
    candidates: LastLayer
    budget: int
    batch_size: int
    seed: int

    def __call__(self) -> Selection:
        rng = np.random.default_rng(self.seed)
        ridge = PUBLISHED_RIDGE[self.settings.per] if self.settings.ridge == "auto" else self.settings.ridge
        weights = np.zeros(len(self.candidates.labels), np.float32)
        for members, budget, size in self._parts(rng):
            groups = members[: len(members) // size * size].reshape(-1, size)
            matched = matching_pursuit(
                gradient_products(self.candidates, groups), math.ceil(budget / size), ridge
            )
            heaviest = np.argsort(-matched, kind="stable")
            weights[groups[heaviest].ravel()[:budget]] = matched[heaviest].repeat(size)[:budget]
            unused = members[weights[members] == 0]  # in random order
            weights[unused[: budget - (len(members) - len(unused))]] = 1
        rows = np.flatnonzero(weights)
        return Selection(rows, weights[rows])

    def _parts(self, rng: np.random.Generator) -> Iterator[tuple[Indices, int, int]]:
        """The rows of each separate problem, its budget, and how many rows make one of its candidates."""
        labels, per_class = self.candidates.row_labels, self.settings.per == "class"
        wholes = class_budgets(labels, self.budget) if per_class else [(np.arange(len(labels)), self.budget)]
        size = 1 if per_class else min(self.batch_size, self.budget)
        for rows, budget in wholes:
            parts = max(len(rows) / (MAX_ROWS if size == 1 else MAX_BATCHES), budget / MAX_PICKS) / size
            for members, share in divide(rows, budget, math.ceil(parts), rng):
                yield members, share, size


def gradient_products(scores: LastLayer, groups: Indices) -> Doubles:
    """Return inner products of the groups' mean last-layer gradients, building none for a row."""
    members, groups = scores.take(groups.ravel()).flat(), groups.repeat(scores.per_row, axis=1)
    errors: Floats = residuals(np.ascontiguousarray(members.logits.T), members.labels).T
    features = np.column_stack([members.features, np.ones(groups.size, np.float32)])
    if groups.shape[1] == 1:
        errors64, features64 = errors.astype(np.float64), features.astype(np.float64)
        products: Doubles = errors64 @ errors64.T
        products *= features64 @ features64.T
        return products
    sums = errors.reshape(*groups.shape, -1).transpose(0, 2, 1) @ features.reshape(*groups.shape, -1)
    means = sums.reshape(len(groups), -1).astype(np.float64) / groups.shape[1]
    return np.asarray(means @ means.T)


def matching_pursuit(products: Doubles, picks: int, ridge: float) -> Doubles:
    """Find weights, at most `picks` above 0, that bring the gradients' weighted sum near their sum."""
    target = products.sum(axis=1)
    ridge = max(ridge, 1e-10 * products.diagonal().max())  # keeps repeated gradients solvable
    weights, tried = np.zeros(len(products)), np.zeros(len(products), dtype=bool)
    chosen: list[int] = []
    for _ in range(min(picks, len(products))):
        alignment = target - products @ weights
        if target.sum() - weights @ (target + alignment) <= TOLERANCE**2 * target.sum():
            break
        chosen.append(int(np.where(tried, -np.inf, alignment).argmax()))
        tried[chosen[-1]] = True
        weights[:] = 0
        while chosen:
            solved = np.linalg.solve(
                products[np.ix_(chosen, chosen)] + ridge * np.eye(len(chosen)), target[chosen]
            )
            if solved.min() >= 0:
                weights[chosen] = solved
                break
            del chosen[solved.argmin()]
    return weights
