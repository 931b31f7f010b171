"""The selectors in a training loop of the user's own, as a torch Sampler. No Ray and no service."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import nn
from torch.utils.data import Dataset, Sampler

from tithe.errors import TitheError
from tithe.seeding import stream
from tithe.selectors.base import LocalSolver, Selection, subset_size
from tithe.selectors.datasets import Collate, dataset_learner
from tithe.selectors.registry import SELECTORS


class SubsetSampler(Sampler[int]):
    """Samples a subset that is selected from the model's current weights. Each pass is an epoch.

    Items are dicts, or tuples that end in the target, unless `collate_fn` makes such batches of them.
    `settings` are the selector's, as in a spec.
    """

    def __init__(
        self,
        model: nn.Module,
        train: Dataset[Any],
        guide: Dataset[Any],
        selector: str = "glister",
        *,
        fraction: float = 0.1,
        batch_size: int = 64,
        last_layer: str | None = None,
        collate_fn: Collate | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        usable = [name for name in SELECTORS if name not in ("full", "entropy")]
        if selector not in usable:
            raise TitheError(f"the selector must be one of {', '.join(usable)}")
        if not 0 < fraction <= 1:
            raise TitheError("the fraction must be above 0, and at most 1")
        if "warm_start" in settings:
            raise TitheError("for a warm start, train the first epochs without this sampler")
        self.epoch = 0
        self.selection = Selection(np.arange(0))
        self._selector = SELECTORS[selector](fraction=fraction, **settings)
        self._learner = dataset_learner(
            model,
            train,
            guide,
            last_layer,
            collate_fn,
            batch_size=batch_size,
            seed=seed,
            solver=LocalSolver(),
        )
        self._rows = subset_size(fraction, len(self._learner.train_labels))

    def __len__(self) -> int:
        return self._rows

    def __iter__(self) -> Iterator[int]:
        self.selection = self._selector.select(self._learner, self.epoch) or self.selection
        order = stream(self._learner.seed, "order", self.epoch).permutation(self.selection.rows)
        self.epoch += 1
        yield from order.tolist()
