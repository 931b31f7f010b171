"""The interface of a trainable, and what the built-in ones share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

from tithe.data.device import DeviceData
from tithe.hyperparameters import Config
from tithe.selectors.base import Solver
from tithe.workers.device_model import DeviceModel
from tithe.workers.recipe import Recipe
from tithe.workers.scoring import Scores
from tithe.workers.stopwatch import Stopwatch
from tithe.workers.trial import TrialContext

# `run(config, trial)` does one job: it registers its state with the trial, trains and reports.
Trainable = Callable[[Config, TrialContext], None]


class BuiltIn(ABC):
    """The state of a trainable that runs a model on the study's own data."""

    trial: TrialContext
    device_model: DeviceModel

    @abstractmethod
    def __init__(self, config: Config, trial: TrialContext) -> None: ...

    @classmethod
    def of(cls, recipe: Recipe, data: DeviceData, solver: Solver | None = None) -> Self:
        """Begin a trial outside any study, with no limits and no storage."""
        return cls(recipe.config, TrialContext(recipe, data, solver))

    def report(self) -> Scores:
        """Report the model's metrics on the job's held-out rows, and export it if the job asks for that."""
        trial, objective, clock = self.trial, self.trial.recipe.objective, Stopwatch()
        with clock:
            if trial.controls.action == "test":
                self.device_model.settle_threshold()
            scores = self.device_model.evaluate(trial.held_out)
        if trial.controls.export:
            trial.controls.export(self.device_model, self._further_files())
        metrics = scores.metrics | {"loss": scores.loss}
        if trial.controls.action != "test" or objective in metrics or scores.own is not None:
            metrics[objective] = scores.of(objective)  # a winner is kept, though its test rows have no score
        trial.report(**metrics | ({} if scores.threshold is None else {"threshold": scores.threshold}))
        trial.facts["validation_seconds"] = clock.seconds
        return scores

    def _further_files(self) -> dict[str, bytes]:
        """What to keep beside an exported model."""
        return {}
