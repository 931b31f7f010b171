"""What the callbacks share that join another library's Trainer to a trial."""

import copy
import importlib
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

from torch import Tensor, nn
from torch.utils.data import DataLoader

from tithe.errors import TitheError
from tithe.workers.loop_state import OWN_FILE
from tithe.workers.user_trial import UserTrial, is_number


def import_extra(extra: str, *modules: str) -> list[ModuleType]:
    """Import those of an extra's modules that are installed, or say how to install it."""
    found = []
    for name in modules:
        try:
            found.append(importlib.import_module(name))
        except ModuleNotFoundError as error:
            if str(error.name).partition(".")[0] != name.partition(".")[0]:
                raise
    if not found:
        raise ImportError(f"tithe.{extra} needs {extra}: pip install 'tithe[{extra}]'")
    return found


class JoinedTrainer:
    """Takes a trial's epochs on behalf of a Trainer, and keeps the Trainer's state between them.

    Attributes:
        saved: The Trainer's state after the last finished epoch; empty before the first.
        epoch: The one under way, or the job's first until that begins.
        began: Whether an epoch of this job has begun.
    """

    def __init__(self, trial: UserTrial, exported_as: str) -> None:
        if not isinstance(trial, UserTrial):
            raise TitheError(
                f"Callback takes the `trial` of train(config, trial), not {type(trial).__name__}"
            )
        self.saved: dict[str, Any] = {}
        self.epoch, self.began = trial._context.epoch, False
        self._trial, self._name = trial, OWN_FILE + exported_as
        self._epochs: Iterator[int] = trial.epochs()
        self._watched: list[Any] = []
        self._at_first: list[Any] = []

    def join(self) -> None:
        """Fetch the state to continue from, as the Trainer is about to train."""
        if self._trial._takes_epochs:
            raise TitheError(
                "a trial's epochs belong to one training, and Callback was given a second. Give it to one "
                "Trainer, which trains once, outside any loop over trial.epochs()"
            )
        self._trial.checkpoint(**{self._name: self.saved})

    def watch(self, objects: Iterable[Any], loaders: Iterable[Any]) -> None:
        """Have a paused trial begin again if these come to hold state that no checkpoint has."""
        self._watched = list(objects)
        self._at_first = list(map(_unsaved, self._watched))
        if any(map(_has_own_randomness, loaders)):
            self.never_continue()

    def never_continue(self) -> None:
        """Have a paused trial begin again from its first epoch."""
        self._trial._saves_all = self._trial._state.continuable = False

    @property
    def in_last_epoch(self) -> bool:
        """Whether the job's budget ends with this epoch."""
        return self.epoch + 1 >= self._trial._context.stop_epoch

    def begin_epoch(self) -> None:
        """Keep the limits, and seed the next epoch."""
        if not self.began and self.epoch:  # a loader's workers may have fetched rows that nothing will use
            for sampler in self._trial._samplers:
                sampler.rows = 0
        self.epoch, self.began = next(self._epochs), True

    def end_epoch(self, metrics: Mapping[str, Any], state: dict[str, Any]) -> None:
        """Report those of the metrics that are numbers, and keep the Trainer's state."""
        self._trial.report({name: value for name, value in metrics.items() if is_number(value)})
        self.saved.clear()
        self.saved.update(state)
        if list(map(_unsaved, self._watched)) != self._at_first:
            self.never_continue()

    def end(self, stopped_itself: bool) -> None:
        """Close the job after `end_epoch`. A Trainer that `stopped_itself` would train no further."""
        self.saved.update(copy.deepcopy(self.saved))  # the user's code may go on to change the model
        if self.in_last_epoch and (not stopped_itself or self.epoch + 1 >= self._trial.max_epochs):
            next(self._epochs, None)


def _unsaved(holder: Any) -> dict[str, Any]:
    """An object's plain numbers, and which of its weights are frozen."""
    values = {name: each for name, each in vars(holder).items() if isinstance(each, int | float | Tensor)}
    if isinstance(holder, nn.Module):
        values |= {name: each.requires_grad for name, each in holder.named_parameters(recurse=False)}
        values.pop("training")
    return {name: float(each) for name, each in values.items() if _is_real(each)}


def _is_real(value: Any) -> bool:
    if isinstance(value, Tensor):  # one with a gradient is a step's leftover
        return value.numel() == 1 and not value.requires_grad and not value.is_complex()
    return True


def _has_own_randomness(loader: Any) -> bool:
    loader = getattr(loader, "base_dataloader", loader)  # accelerate wraps it
    if not isinstance(loader, DataLoader):
        return False
    seeded_by_epoch = hasattr(loader.sampler, "set_epoch")
    generators = [loader.generator, None if seeded_by_epoch else getattr(loader.sampler, "generator", None)]
    return loader.persistent_workers or any(each is not None for each in generators)
