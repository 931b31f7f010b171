"""A trial's current subset: refreshed by its selector, and dealt out in batches."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tithe.data.augment import Augmentation
from tithe.data.dataset import Indices
from tithe.selectors.base import Floats, Learner, Selection, Selector, Solver
from tithe.workers.harness import Harness
from tithe.workers.stopwatch import Stopwatch

Batch = tuple[Tensor, ...]  # inputs, labels and, if the selector gave any, weights


class SubsetFeed:
    def __init__(
        self,
        harness: Harness,
        total_epochs: int,
        seed: int,
        solver: Solver,
        proxy_logits: Callable[[int], Floats],
        first_rung: int | None = None,
    ) -> None:
        self.selection = Selection(np.arange(0))
        self.clock = Stopwatch()
        self.class_rows = np.zeros(harness.data.info.classes, np.int64)  # after the first epoch
        self._harness = harness
        self._learner = Learner(
            train_labels=harness.data.train.labels,
            guide_labels=harness.data.guide.labels,
            batch_size=harness.batch_size,
            total_epochs=total_epochs,
            seed=seed,
            score=harness.score,
            inputs=lambda positions: _flat_inputs(harness, positions),
            proxy_logits=proxy_logits,
            solver=solver,
            first_rung=first_rung,
        )

    @property
    def batch_size(self) -> int:
        return min(self._harness.batch_size, len(self.selection.rows))

    @property
    def steps(self) -> int:
        return math.ceil(len(self.selection.rows) / self._harness.batch_size)

    def refresh(self, selector: Selector, epoch: int) -> None:
        with self.clock:
            self.selection = selector.select(self._learner, epoch) or self.selection
        if epoch and self._harness.data.info.task == "classification":
            self.class_rows += np.bincount(
                self._learner.train_labels[self.selection.rows], minlength=len(self.class_rows)
            )

    def batches(self, augmentation: Augmentation) -> Iterator[Batch]:
        """One epoch. The last batch is topped up from the first, so no step is noisier than the others."""
        rows, weights, data = self.selection.rows, self.selection.weights, self._harness.data
        order = np.resize(augmentation.rng.permutation(len(rows)), self.steps * self.batch_size)
        batches = self._harness.batches(data.train, rows[order], self.batch_size, augmentation)
        if weights is None:
            return batches
        shares = torch.from_numpy(weights[order]).to(data.device, non_blocking=True).split(self.batch_size)
        return ((*batch, share) for batch, share in zip(batches, shares, strict=True))

    def chunks(self, augmentation: Augmentation) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Every row once, as inputs, labels and weights that add up to 1 over the subset."""
        rows, weights, harness = self.selection.rows, self.selection.weights, self._harness
        shares = torch.ones(len(rows)) if weights is None else torch.from_numpy(weights)
        shares = (shares / shares.sum()).to(harness.data.device)
        for part in np.array_split(np.arange(len(rows)), math.ceil(len(rows) / harness.chunk_rows)):
            yield (
                *next(harness.batches(harness.data.train, rows[part], len(part), augmentation)),
                shares[part],
            )

    def state(self) -> dict[str, Any]:
        rows, weights = self.selection.rows, self.selection.weights
        return {
            "rows": torch.tensor(rows),
            "weights": None if weights is None else torch.tensor(weights),
            "notes": dict(self._learner.notes),
        }

    def restore(self, state: dict[str, Any]) -> None:
        weights = state["weights"]
        self.selection = Selection(state["rows"].numpy(), None if weights is None else weights.numpy())
        self._learner.notes.update(state.get("notes", {}))  # 0.2.0 kept none


def _flat_inputs(harness: Harness, positions: Indices) -> Floats:
    inputs, _ = next(harness.data.train.batches(positions, len(positions)))
    return (
        (inputs.movedim(1, -1) if inputs.ndim == 4 else inputs).reshape(len(inputs), -1).float().cpu().numpy()
    )
