"""The selectors in a training loop of the user's own, as a torch Sampler. No Ray and no service."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset, Sampler, default_collate

from tithe.data.dataset import Indices, Labels
from tithe.errors import TitheError
from tithe.seeding import stream
from tithe.selectors.base import Floats, LastLayer, Learner, LocalSolver, Selection, subset_size
from tithe.selectors.probe import read_last_layer
from tithe.selectors.registry import SELECTORS


class SubsetSampler(Sampler[int]):
    """Samples a subset that is selected from the model's current weights. Each pass is an epoch.

    The Datasets give (input, label) pairs. `settings` are the selector's, as in a spec.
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
        self._model, self._last_layer = model, last_layer
        self._datasets = {"train": train, "guide": guide}
        self._selector = SELECTORS[selector](fraction=fraction, **settings)
        self._learner = Learner(
            train_labels=_labels(train),
            guide_labels=_labels(guide),
            batch_size=batch_size,
            total_epochs=0,
            seed=seed,
            score=self._score,
            inputs=self._inputs,
            proxy_logits=_no_proxy,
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

    def _batches(self, name: str, positions: Indices) -> Iterator[tuple[Tensor, Tensor]]:
        device, size = next(self._model.parameters()).device, max(self._learner.batch_size, 2)
        for first in range(0, len(positions), size):
            inputs, labels = default_collate(
                [self._datasets[name][row] for row in positions[first:][:size].tolist()]
            )
            yield (
                inputs.to(device),
                labels.reshape(-1).to(torch.float32 if labels.is_floating_point() else torch.int64),
            )

    def _score(self, name: Literal["train", "guide"], positions: Indices) -> LastLayer:
        lone = len(positions) % max(self._learner.batch_size, 2) == 1  # some models cannot take one row
        padded = np.resize(positions, len(positions) + lone)
        return read_last_layer(
            self._model, self._batches(name, padded), np.arange(len(positions)), self._last_layer
        )

    def _inputs(self, positions: Indices) -> Floats:
        return (
            torch.cat([inputs.flatten(1) for inputs, _ in self._batches("train", positions)])
            .float()
            .cpu()
            .numpy()
        )


def _labels(dataset: Any) -> Labels:
    """A torchvision Dataset lists them, which spares decoding every image."""
    listed = hasattr(dataset, "targets") and not getattr(dataset, "target_transform", None)
    labels = np.asarray(dataset.targets if listed else [dataset[row][1] for row in range(len(dataset))])
    if labels.size != len(dataset) or labels.dtype.kind not in "biuf":
        raise TitheError("each label must be one class number, or one float for a regression")
    return labels.ravel().astype(np.float32 if labels.dtype.kind == "f" else np.int64)


def _no_proxy(epochs: int) -> Floats:
    raise TitheError("only a study can train the entropy selector's proxy")
