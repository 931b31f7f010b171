"""The data of a LightningModule: the user's DataModule or the study's splits, with the study's subset."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, RandomSampler, SequentialSampler, Subset, default_collate

from tithe.data.augment import Augmentation
from tithe.data.device import DeviceSplit
from tithe.data.items import Batch
from tithe.models.calling import run_model
from tithe.models.outputs import as_rows
from tithe.seeding import stream
from tithe.selectors.probe import inference
from tithe.workers.random_state import seed_globals
from tithe.workers.trial_sampler import TrialSampler
from tithe.workers.user_trial import UserTrial

GUIDE_ROWS = 1000
PROBED_ROWS = 256
LOADER_OPTIONS = (
    "num_workers",
    "collate_fn",
    "pin_memory",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "prefetch_factor",
)


def set_up(datamodule: Any, trainer: Any) -> Any:
    """Return a copy of the DataModule that is set up for training, and that sets up each stage only once."""
    datamodule = copy.copy(datamodule)  # the user's function may cache it
    datamodule.trainer, setup, stages = trainer, datamodule.setup, {"validate"}

    def setup_once(stage: str) -> None:
        if stage not in stages:
            stages.add(stage)
            seed_globals(0)  # a `random_split` must hold out the same rows from every trial
            setup(stage)

    datamodule.prepare_data()
    setup_once("fit")
    datamodule.prepare_data, datamodule.setup = lambda: None, setup_once
    return datamodule


def overrides(instance: Any, method: str) -> bool:
    """Return whether a Lightning object has a method of the user's own."""
    home = getattr(getattr(instance, method), "__module__", None) or ""
    return method in vars(instance) or not home.startswith(("lightning.", "pytorch_lightning."))


def with_subset(loader: Any, model: nn.Module | None, trial: UserTrial) -> Any:
    """Return a loader of the study's subset, or this one if its way of sampling is the user's own.

    `model` guides the selection, if it can.
    """
    if not _is_plain(loader):
        return loader
    rows, size, collate = loader.dataset, loader.batch_size, loader.collate_fn
    # Training rows, since a subset that is chosen to fit the validation rows would flatter its score.
    guide = Subset(rows, stream("guide").permutation(len(rows))[:GUIDE_ROWS].tolist())
    guided = (model, guide) if model is not None and _may_predict_labels(model, guide, collate) else ()
    sampler = trial.sampler(rows, *guided, batch_size=size, collate_fn=collate)
    return DataLoader(
        rows,
        size,
        sampler=_InOrder(sampler) if type(loader.sampler) is SequentialSampler else sampler,
        drop_last=loader.drop_last and len(sampler) >= size,
        **{name: getattr(loader, name) for name in LOADER_OPTIONS},
    )


def split_sampler(model: nn.Module, batch_size: int, trial: UserTrial) -> TrialSampler:
    """Return the sampler of the study's own training split."""
    rows, guide = trial.dataset("train"), trial.dataset("guide")
    guided = (model, guide) if _may_predict_labels(model, guide, default_collate) else ()
    return trial.sampler(rows, *guided, batch_size=batch_size)


class SplitLoader:
    """The batches of one of the study's splits: all of its rows in order, or a sampler's."""

    def __init__(
        self, split: DeviceSplit, size: int, rows: TrialSampler | None = None, augment: Iterable[str] = ()
    ) -> None:
        self._split, self.batch_size, self._augment = split, size, tuple(augment)
        self._rows = range(len(split)) if rows is None else rows
        lone = rows is not None and len(rows) > size > 1 and len(rows) % size == 1
        self._count = len(self._rows) - lone  # batch normalisation cannot train on one row

    def __len__(self) -> int:
        return -(-self._count // self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        augmentation = Augmentation(np.random.default_rng(np.random.randint(2**31)), self._augment, 0)
        for inputs, labels in self._split.batches(
            np.array([*self._rows])[: self._count], self.batch_size, augmentation
        ):
            batch = inputs.values if isinstance(inputs, Batch) else inputs, labels
            yield tree_map_only(Tensor, Tensor.contiguous, batch)  # `view` fails on channels-last images


class _InOrder:
    """A sampler's rows, for a loader that does not shuffle."""

    def __init__(self, sampler: TrialSampler) -> None:
        self._sampler = sampler

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Iterator[int]:
        yield from sorted(self._sampler)


def _is_plain(loader: Any) -> bool:
    if type(loader) is not DataLoader or not loader.batch_size:
        return False
    sampler: Any = loader.sampler
    once_each = type(sampler) is SequentialSampler or (
        type(sampler) is RandomSampler and not sampler.replacement
    )
    return once_each and len(sampler) == len(loader.dataset)  # type: ignore[arg-type]


def _may_predict_labels(model: nn.Module, rows: Any, collate: Callable[[list[Any]], Any]) -> bool:
    """False if `forward` gives something else than a row's one label, as an autoencoder's does.

    The sampler tries the other kinds of batch itself.
    """
    with suppress(Exception), inference(model), torch.random.fork_rng([]):
        inputs, labels = collate([rows[row] for row in range(min(len(rows), PROBED_ROWS))])
        if labels.numel() == len(labels):
            device = next(model.parameters()).device
            outputs = run_model(model, tree_map_only(Tensor, lambda each: each[:2].to(device), inputs))
            if labels.is_floating_point():
                return as_rows(outputs, 1).shape == (2, 1)
            shape, classes = as_rows(outputs, 2).shape, int(labels.max()) + 1
            return len(shape) == 2 and classes <= shape[1] <= 2 * classes  # these rows may lack some classes
    return True
