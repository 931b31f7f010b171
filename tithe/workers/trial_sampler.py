"""The study's subset as a torch Sampler, for a loop with its own Dataset."""

import logging
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from torch import nn
from torch.utils.data import Dataset, IterableDataset, Sampler

from tithe.data.device import SplitDataset
from tithe.data.transform_seeds import seeded
from tithe.errors import TitheError
from tithe.seeding import stream
from tithe.selectors.base import Learner, Selection, Selector, subset_size
from tithe.selectors.baselines import Full, Random
from tithe.selectors.checking import guide_difference
from tithe.selectors.datasets import dataset_learner, unlabelled_learner
from tithe.selectors.probe import UnreadableError
from tithe.selectors.registry import SELECTORS
from tithe.workers.sampled_subsets import within_sample
from tithe.workers.stopwatch import Stopwatch
from tithe.workers.trial import TrialContext

logger = logging.getLogger(__name__)

ROWS_BETWEEN_THREAD_CHECKS = 256


class TrialSampler(Sampler[int]):
    """Selects an epoch's rows, and shuffles them. `selection` has the rows, and GradMatch's weights."""

    def __init__(
        self,
        trial: TrialContext,
        train_set: Dataset[Any],
        model: nn.Module | None,
        guide_set: Dataset[Any] | None,
        batch_size: int,
        collate_fn: Callable[[list[Any]], Any] | None,
        half_way: Callable[[], None] = lambda: None,
    ) -> None:
        """`half_way` is called between two epochs in the middle of the trial, or after its only one."""
        if isinstance(train_set, IterableDataset) or not hasattr(train_set, "__len__"):
            raise TitheError("trial.sampler needs a Dataset with a length, whose rows can be read by index")
        recipe, size = trial.recipe, len(train_set)
        self.selection, self.clock, self.rows = Selection(np.arange(0)), Stopwatch(), 0
        self._selector: Selector = recipe.selector
        self._set_threads, self._ranks = trial.set_threads, trial.ranks
        self._fraction: float = getattr(self._selector, "fraction", 1)
        self._size, self._seed = subset_size(self._fraction, size), trial.seed
        self._epoch, self._selected_for, self._counts_passes = trial.epoch, -1, True
        fields: dict[str, Any] = {
            "batch_size": batch_size,
            "seed": recipe.selection_seed,
            "solver": trial.solver,
        }
        self._learner: Learner = unlabelled_learner(size, **fields)
        self._split = train_set.split if isinstance(train_set, SplitDataset) else None
        self._sampled = self._split.sampled if self._split else size
        self._size = min(
            self._size, len(within_sample(self._selector, self._learner, self._sampled)[1].train_labels)
        )
        self._half_way, self._half_way_epoch = half_way, math.ceil(trial.max_epochs / 2)
        self._is_one_epoch = trial.max_epochs <= 1
        if isinstance(self._selector, Full | Random):
            return
        if model is None or guide_set is None:
            self._selector = Random(self._fraction)
            return
        try:
            with self.clock, seeded(recipe.selection_seed):
                learner = dataset_learner(
                    model, train_set, guide_set, recipe.hooks.last_layer, collate_fn, **fields
                )
                learner.score("guide", np.arange(min(2, len(learner.guide_labels))))
            self._learner = learner
        except Exception as error:  # the loop may call its model in a way of its own
            if recipe.hooks.last_layer and not isinstance(error, UnreadableError):
                raise
            logger.info("subsets are drawn at random: %r", error)
            self._selector = Random(self._fraction)

    @property
    def selector_name(self) -> str:
        """The selector that it really uses."""
        return next(name for name, kind in SELECTORS.items() if type(self._selector) is kind)

    @property
    def guide_difference(self) -> str | None:
        """What GLISTER's check has found, if it is on."""
        return guide_difference(self._selector, self._learner)

    def set_epoch(self, epoch: int) -> None:
        """Say which epoch the next passes belong to. Until this is called, each pass is one."""
        self._epoch, self._counts_passes = epoch, False

    def __len__(self) -> int:
        return self._ranks.length_of_share(self._size)

    def __iter__(self) -> Iterator[int]:
        epoch = self._epoch
        self._epoch += self._counts_passes
        if epoch != self._selected_for:
            if epoch == self._half_way_epoch:  # a loop may read a whole pass before it trains on it
                self._half_way()
            selector, learner = within_sample(self._selector, self._learner, self._sampled)
            with self.clock:
                select = partial(selector.select, learner, epoch)
                self.selection = self._ranks.from_first(select) or self.selection
            self._selected_for = epoch
        self.rows += len(self.selection.rows)
        rows, rng = self.selection.rows, stream(self._seed, "order", epoch)
        shuffled = rows[self._split.shuffled(rows, rng)] if self._split else rng.permutation(rows)
        order = self._ranks.share_of(shuffled).tolist()
        for first in range(0, len(order), ROWS_BETWEEN_THREAD_CHECKS):
            self._set_threads()
            yield from order[first : first + ROWS_BETWEEN_THREAD_CHECKS]
        if self._is_one_epoch:
            self._half_way()

    def state_dict(self) -> dict[str, Any]:
        """Return the current selection, and the selector's notes."""
        return {
            "selection": vars(self.selection),
            "for": self._selected_for,
            "notes": dict(self._learner.notes),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore them."""
        self.selection, self._selected_for = Selection(**state["selection"]), state["for"]
        self._learner.notes.update(state["notes"])
