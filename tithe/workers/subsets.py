"""A trial's current subset: refreshed by its selector, and served in batches."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tithe.data.augment import Augmentation
from tithe.data.dataset import Indices, row_labels
from tithe.selectors.adaptive import Adaptive
from tithe.selectors.base import Floats, Learner, Selection, Selector, Solver
from tithe.selectors.baselines import Random
from tithe.selectors.checking import guide_difference
from tithe.workers.device_model import DeviceModel
from tithe.workers.ranks import ALONE, Ranks
from tithe.workers.recipe import Recipe
from tithe.workers.sampled_subsets import within_sample
from tithe.workers.stopwatch import Stopwatch

Batch = tuple[Any, ...]  # inputs, labels and, if the selector gave any, weights


class SubsetLoader:
    """Holds the rows that a selector last chose for a model, and makes batches of them."""

    def __init__(
        self,
        model: DeviceModel,
        recipe: Recipe,
        solver: Solver,
        proxy_logits: Callable[[int], Floats],
        ranks: Ranks = ALONE,
    ) -> None:
        self.model = model
        self.selection = Selection(np.arange(0))
        self._shuffled = self.selection.rows
        self.clock = Stopwatch()  # runs while it selects
        self.class_rows = np.zeros(model.data.info.classes, np.int64)  # after the first epoch
        self._selector, self._ranks = recipe.selector, ranks
        self._learner = Learner(
            train_labels=row_labels(model.data.train.labels),
            guide_labels=row_labels(model.data.guide.labels),
            batch_size=model.batch_size,
            total_epochs=recipe.max_epochs,
            seed=recipe.selection_seed,
            score=model.score,
            inputs=lambda positions: _flat_inputs(model, positions),
            proxy_logits=proxy_logits,
            solver=solver,
            first_rung=recipe.first_rung,
        )

    @property
    def batch_size(self) -> int:
        """The rows in each batch."""
        return min(self.model.batch_size, len(self.selection.rows))

    @property
    def steps(self) -> int:
        """The batches in an epoch."""
        return math.ceil(len(self.selection.rows) / self.model.batch_size)

    @property
    def guide_difference(self) -> str | None:
        """What GLISTER's check has found, if it is on."""
        return guide_difference(self._selector, self._learner)

    def rows_of(self, step: int) -> Indices:
        """Return the rows of this epoch's whole batch, without those that top it up."""
        return self._shuffled[step * self.batch_size :][: self.batch_size]

    def usable(self, selector: Selector) -> Selector:
        """Return the selector or, if it needs a last layer that the model lacks, a random one."""
        if isinstance(selector, Adaptive) and not self.model.has_last_layer:
            return Random(selector.fraction)
        return selector

    def refresh(self, epoch: int, selector: Selector | None = None) -> None:
        """Choose an epoch's rows, with the study's selector or this one."""
        selector = self.usable(selector or self._selector)
        selector, learner = within_sample(selector, self._learner, self.model.data.train.sampled)
        with self.clock:
            select = partial(selector.select, learner, epoch)
            self.selection = self._ranks.from_first(select) or self.selection
        if epoch and self.model.scoring.task.has_classes:
            self.class_rows += np.bincount(
                self._learner.train_labels[self.selection.rows], minlength=len(self.class_rows)
            )

    def batches(self, augmentation: Augmentation) -> Iterator[Batch]:
        """Return this rank's batches. The last is topped up from the first, so no step is noisier."""
        rows, weights, data = self.selection.rows, self.selection.weights, self.model.data
        order = np.resize(data.train.shuffled(rows, augmentation.rng), self.steps * self.batch_size)
        self._shuffled = rows[order[: len(rows)]]
        order, size = self._ranks.share_of_batches(order, self.batch_size, augmentation.rng)
        batches = self.model.batches(data.train, rows[order], size, augmentation)
        if weights is None:
            return batches
        shares = torch.from_numpy(weights[order]).to(data.device, non_blocking=True).split(size)
        return ((*batch, share) for batch, share in zip(batches, shares, strict=True))

    def chunks(self, augmentation: Augmentation) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield every row once, as inputs, labels and weights that add up to 1 over the subset."""
        rows, weights, model = self.selection.rows, self.selection.weights, self.model
        shares = torch.ones(len(rows)) if weights is None else torch.from_numpy(weights)
        shares = (shares / shares.sum()).to(model.data.device)
        for part in np.array_split(np.arange(len(rows)), math.ceil(len(rows) / model.chunk_rows)):
            yield (
                *next(model.batches(model.data.train, rows[part], len(part), augmentation)),
                shares[part],
            )

    def state_dict(self) -> dict[str, Any]:
        """Return the rows, their weights and the selector's notes."""
        rows, weights = self.selection.rows, self.selection.weights
        return {
            "rows": torch.tensor(rows),
            "weights": None if weights is None else torch.tensor(weights),
            "notes": dict(self._learner.notes),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        weights = state["weights"]
        self.selection = Selection(state["rows"].numpy(), None if weights is None else weights.numpy())
        self._learner.notes.update(state.get("notes", {}))  # 0.2.0 kept none


def _flat_inputs(model: DeviceModel, positions: Indices) -> Floats:
    inputs, _ = next(model.data.train.batches(positions, len(positions)))
    return (  # type: ignore[no-any-return]
        (inputs.movedim(1, -1) if inputs.ndim == 4 else inputs).reshape(len(inputs), -1).float().cpu().numpy()
    )
