"""The `trial` that the user's own `train(config, trial)` is given."""

import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from tithe.data.device import SplitDataset
from tithe.errors import TitheError
from tithe.hyperparameters import with_defaults
from tithe.models.build import build_model
from tithe.models.catalog import BUILTIN_MODELS, settings_of
from tithe.records.measurements import Measurement
from tithe.seeding import derive_seed
from tithe.workers.dataset_review import review_dataset
from tithe.workers.footprint import Call, LoopFootprint
from tithe.workers.loop_state import LoopState
from tithe.workers.random_state import seed_globals
from tithe.workers.trial import TrialContext
from tithe.workers.trial_sampler import TrialSampler

MAX_METRICS = 100


class BudgetSpent(BaseException):
    """Stops a loop that counts its own epochs. It is no Exception, which the loop might catch."""


class UserTrial:
    """One trial of your own training loop. Every part of it is optional.

    Attributes:
        device: The torch device to train on.
        seed: This trial's. The global generators are seeded from it at the start and in every epoch.
        rank, workers: This process's number, from 0, and how many train the trial together.
    """

    def __init__(self, context: TrialContext, state: LoopState) -> None:
        self.device, self.seed = context.device, context.seed
        self.rank, self.workers = context.ranks.rank, context.ranks.size
        self._context, self._state = context, state
        self._samplers: list[TrialSampler] = []
        self._trained = context.epoch  # epochs, with the one under way
        self._takes_epochs = self._has_state = self._took_all_epochs = self._asked_if_final = False
        self._asked_for_length = False
        self._saves_all = True  # until a joined Trainer finds state that no checkpoint holds
        self._footprint = LoopFootprint(self._measure, bool(context.controls.footprint.names))

    @property
    def max_epochs(self) -> int:
        """This run's whole length, for a schedule. The search may pause or stop it sooner."""
        self._asked_for_length = True
        return math.ceil(self._context.max_epochs)

    @property
    def is_final(self) -> bool:
        """Whether this is a finalist's training, after the search."""
        self._asked_if_final = True
        return self._context.is_final

    @property
    def folder(self) -> Path:
        """Where to write files. They outlast a pause, and the winner's are exported."""
        return self._state.folder

    def dataset(self, split: Literal["train", "guide", "validation"]) -> Dataset[Any]:
        """Return a split of the spec's `data`, as prepared (input, label) pairs on the trial's device."""
        if split not in ("train", "guide", "validation"):
            raise TitheError(f"trial.dataset takes train, guide or validation, not {split!r}")
        return SplitDataset(getattr(self._context.data, split))

    def build_model(self) -> nn.Module:
        """Return the spec's `model`, built for this trial's configuration and the spec's `data`."""
        recipe = self._context.recipe
        if not recipe.model:
            raise TitheError("trial.build_model needs the spec's `model`")
        config = (
            with_defaults(recipe.config, settings_of(recipe.model))
            if recipe.model in BUILTIN_MODELS
            else recipe.config
        )
        self._footprint.watch(model := build_model(recipe.model, config, self._context.data.info))
        return model.to(self.device)

    def measure(self, model: nn.Module, /, *inputs: Any, **named: Any) -> None:
        """Take the model's `parameters` and `latency`, and end the trial if they break a constraint.

        Args:
            inputs, named: What to call the model with, as they are. Without them, it is not timed.
        """
        self._footprint.named(model, (lambda: model(*inputs, **named)) if inputs or named else None)

    def _measure(self, model: nn.Module, call: Call | None) -> None:
        self._context.measure(model, call)
        self._state.facts["footprint"] = self._context.facts.get("footprint", {})

    def checkpoint(self, **objects: Any) -> None:
        """Have these objects saved between epochs, and restore them now if the trial continues.

        Args:
            objects: Anything with `state_dict` and `load_state_dict`; a torch or NumPy generator; or a list
                or dict, which is restored in place.
        """
        for name, value in objects.items():
            self._state.register(name, value)
        self._has_state = self._has_state or bool(objects)
        self._footprint.watch(objects.get("model"))

    def sampler(
        self,
        train_set: Dataset[Any],
        model: nn.Module | None = None,
        guide_set: Dataset[Any] | None = None,
        *,
        batch_size: int = 64,
        collate_fn: Callable[[list[Any]], Any] | None = None,
    ) -> TrialSampler:
        """Return a shuffling Sampler of the study's subset, or of every row in the final training.

        Args:
            train_set: What the DataLoader reads.
            model: The model in training. A classifier's final training then lists the suspect labels.
            guide_set: Held-out rows that it is to do well on. With these and the model, the study's selector
                chooses the rows. Without them, they are drawn at random.
            batch_size, collate_fn: For the batches on which the selector runs the model.
        """
        if model is None and guide_set is not None:
            raise TitheError("trial.sampler needs the model too, to select rows by guide_set")
        context, is_first = self._context, not self._samplers
        # Only the first rank runs the model, so it must not wait for the others.
        bare = model.module if isinstance(model, nn.parallel.DistributedDataParallel) else model

        def list_suspects() -> None:
            """Half-way, a model has learnt the classes but few of the wrong labels."""
            if bare is not None and is_first and context.is_final and context.ranks.is_first:
                last_layer = context.recipe.hooks.last_layer
                for name, content in review_dataset(
                    bare, train_set, last_layer, batch_size, collate_fn
                ).items():
                    (self.folder / name).write_bytes(content)

        sampler = TrialSampler(context, train_set, bare, guide_set, batch_size, collate_fn, list_suspects)
        self._state.register(f"tithe.sampler.{len(self._samplers)}", sampler)
        self._samplers.append(sampler)
        self._footprint.watch(model)
        return sampler

    def epochs(self) -> Iterator[int]:
        """Yield the number, from 0, of each epoch to train now."""
        self._takes_epochs = True
        for epoch in self._context.epochs():
            self._state.continuable, self._trained = self._has_state and self._saves_all, epoch + 1
            for sampler in self._samplers:
                sampler.set_epoch(epoch)
            seed_globals(derive_seed(self.seed, "epoch", epoch))
            self._context.ranks.seed_apart(self.device, self.seed, epoch)
            yield epoch
        self._took_all_epochs = True

    def report(self, metrics: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Record metrics by name. Each one's last value is the trial's result.

        In a loop that does not use `epochs`, each report of the objective counts as an epoch, and the one
        that spends the trial's budget stops the loop.
        """
        if not isinstance(metrics, Mapping | None):
            raise TitheError(f"trial.report takes names, as in trial.report({self._objective}=value)")
        values = {**(metrics or {}), **named}
        if self._takes_epochs or self._objective not in values:
            self._record(values)
            return
        budget = self._context.stop_epoch
        if self._trained >= budget:
            raise BudgetSpent
        self._trained += 1
        self._record(values)
        if self._trained < budget:
            if not self.rank:  # the other ranks may never report
                self._context.poll(together=False)
        elif budget < self._context.max_epochs:
            raise BudgetSpent
        else:  # its own last epoch, perhaps, after which it may save its files
            self._state.freeze()

    @property
    def _objective(self) -> str:
        return self._context.recipe.objective

    def _record(self, values: Mapping[str, Any]) -> None:
        curve = self._state.measurements
        metrics = (curve[-1].metrics if curve else {}) | {
            str(name): _number(name, each) for name, each in values.items()
        }
        if len(metrics) > MAX_METRICS:
            raise TitheError(f"a trial may report {MAX_METRICS} different metrics at most")
        if curve and curve[-1].epochs == self._trained:
            curve.pop()
        rows = sum(sampler.rows for sampler in self._samplers) if self._samplers else None
        curve.append(Measurement(metrics, self._trained, rows, None, self._seconds()))

    def _seconds(self) -> float:
        return max(self._context.elapsed - sum(sampler.clock.seconds for sampler in self._samplers), 0)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Run the user's function, and leave its result in the state."""
        state, context = self._state, self._context
        seed_globals(self.seed)
        try:
            returned = function(*arguments)
            stopped_itself, cut_off = not self._took_all_epochs, False
        except BudgetSpent:
            returned, stopped_itself, cut_off = None, False, True
        finally:
            selection = sum(sampler.clock.seconds for sampler in self._samplers)
            context.facts |= {"selection_seconds": selection, "training_seconds": self._seconds()}
        if isinstance(returned, Mapping):
            self._record(
                {name: each for name, each in returned.items() if name == self._objective or is_number(each)}
            )
        elif is_number(returned) or isinstance(returned, torch.Tensor | np.ndarray):
            self._record({self._objective: returned})
        selector = self._samplers[0].selector_name if self._samplers else "full"
        whole = stopped_itself or context.stop_epoch == context.max_epochs
        state.ended_at = math.inf if stopped_itself else context.stop_epoch
        state.facts |= {"selector": selector, "stopped_itself": stopped_itself}
        state.facts["reads_length"] = self._asked_for_length or self._takes_epochs
        state.facts["may_be_kept"] = not (self._asked_if_final or cut_off)  # or it may not have saved
        state.facts["guide_difference"] = self._samplers[0].guide_difference if self._samplers else None
        state.facts["as_final"] = whole and selector == "full" and not self._asked_if_final


def is_number(value: Any) -> bool:
    """Return whether a metric is one number, of any library."""
    return hasattr(value, "__float__") and math.prod(getattr(value, "shape", ())) == 1


def _number(name: str, value: Any) -> float:
    if not is_number(value):
        shape = f" of shape {tuple(value.shape)}" if hasattr(value, "shape") else ""
        raise TitheError(f"the metric {name} must be one number, and is a {type(value).__name__}{shape}")
    return float(value.item() if hasattr(value, "item") else value)
