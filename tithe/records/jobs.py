"""What the driver sends to a worker. Free of torch, so the driver starts quickly."""

from dataclasses import dataclass
from typing import Literal

from tithe.hyperparameters import Config
from tithe.records.measurements import Epochs
from tithe.records.trials import Phase, Trial
from tithe.spec.plan import Plan

CHECKPOINTS = "checkpoints"  # the folder, in a study's files
TRIAL_FIELDS = (
    "phase",
    "config_id",
    "config",
    "origin",
    "epochs",
    "max_epochs",
    "start_epoch",
    "bracket",
    "fraction",
    "corrected_for",
)


@dataclass(frozen=True)
class Assignment:
    """What all of a study's jobs have in common."""

    study_id: str
    plan: Plan
    gpus: float
    fingerprint: str  # of the data that the study began with


@dataclass(frozen=True)
class Job:
    """Work on one trial: to train it from `start_epoch` to `epochs`, on a schedule of `max_epochs`.

    With a `start_epoch` it continues a checkpoint. With `epochs` equal to `max_epochs` and no `start_epoch`,
    it is a run with its own complete schedule, however short. Checkpoints are names in the study's files.

    `measure` trains nothing, and validates the latest checkpoint. `test` scores the model of `epochs` on the
    test rows, and exports it.
    """

    trial: int
    phase: Phase
    config_id: int
    config: Config
    origin: str
    epochs: Epochs
    max_epochs: Epochs
    start_epoch: Epochs = 0
    bracket: int | None = None
    fraction: float | None = None  # of the rows in each epoch, in place of the plan's
    corrected_for: float | None = None  # a share of wrong labels
    action: Literal["train", "measure", "test"] = "train"
    time_limit: float | None = None  # seconds, after which it has failed
    deadline: float | None = None  # the time at which it saves its progress and stops
    at_random: bool = False  # whether it draws its rows so, since `selector: auto` found no use for GLISTER
    slots: int = 1  # of the study's, that no other job needs while this one runs

    @staticmethod
    def of(trial: Trial) -> "Job":
        """The job that trains a stored trial."""
        return Job(trial.number, **{name: getattr(trial, name) for name in TRIAL_FIELDS})

    def as_trial(self, attempt: int = 1) -> Trial:
        """Its trial, as it starts."""
        return Trial(
            number=self.trial, attempt=attempt, **{name: getattr(self, name) for name in TRIAL_FIELDS}
        )

    @property
    def load_from(self) -> str | None:
        """The checkpoint that it continues."""
        return self._checkpoint(self.start_epoch) if self.start_epoch else None

    @property
    def save_to(self) -> str:
        """The checkpoint that it ends with."""
        return self._checkpoint(self.epochs)

    @property
    def progress(self) -> str:
        """The checkpoint that is saved now and then, so that an interrupted job need not start again."""
        return f"{CHECKPOINTS}/progress-{self.trial}.pt"

    def _checkpoint(self, epochs: Epochs) -> str:
        rung = (
            f"-rung-{self.bracket}" if self.fraction else ""
        )  # runs of equal epochs may differ in their rows
        return f"{CHECKPOINTS}/{self.phase}-{self.config_id}-{epochs}{rung}.pt"
