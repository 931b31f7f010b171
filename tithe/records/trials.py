"""Trials, and what a worker reports of one."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, computed_field

from tithe.hyperparameters import Config
from tithe.records.measurements import Epochs, Measurement

Phase = Literal["search", "playoff", "final"]

# Stored ids of configurations, clear of a searcher's own.
FIRST_START_ID = 100_000
CORRECTED_IDS = 1_000_000  # added to the id of the configuration that a corrected finalist repeats


class TrialState(StrEnum):
    """A cancelled trial was interrupted, and carries on if its study is resumed."""

    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Failure(StrEnum):
    """Why a job failed. A fatal failure ends the study, since no other job could do better."""

    DIVERGED = "diverged"
    EXCEPTION = "exception"
    TIMEOUT = "timeout"
    DIED = "died"
    FATAL = "fatal"
    INFEASIBLE = "infeasible"  # its model breaks a constraint, so it was not trained


class Worker(BaseModel, frozen=True):
    """The process that ran a trial."""

    node: str | None = None
    pid: int
    device: str
    precision: str | None = Field(description="Null in a loop of the user's.")
    peak_memory_bytes: int
    ranks: int = Field(1, description="The processes that trained together, of which this was the first.")


class Decision(BaseModel, frozen=True):
    """One step of a DARTS-PT search's projection."""

    subject: str
    without: dict[str, float] = Field(
        description="Accuracy, or minus the loss, with each candidate left out."
    )
    outcome: str


class Strengths(BaseModel, frozen=True):
    """How much a supernet's edge uses each operation."""

    edge: str
    weights: dict[str, float] = Field(description="The softmax of alpha.")


class Pretrained(BaseModel, frozen=True):
    """A finalist's phase on a subset."""

    epochs: int
    fraction: float
    q: float = Field(description="The subset's.")


class Outcome(BaseModel, frozen=True):
    """How a job ended, and what it measured."""

    state: TrialState = TrialState.SUCCEEDED
    measurements: list[Measurement] = Field([], description="In order. The last is the result.")
    architecture: str | Config | None = Field(None, description="A cell, or the option of each choice.")
    decisions: list[Decision] = Field([], description="A DARTS-PT search's projection, in order.")
    alpha: list[Strengths] = []
    baseline: float | None = Field(None, description="The score of a constant guess, on the same rows.")
    parameters: int | None = None
    footprint: dict[str, float] = Field({}, description="Metrics of the model before its training.")
    q: float | None = Field(None, description="Training rows x outputs / parameters.")
    pretraining: Pretrained | None = None
    useful_threads: int | None = Field(
        None, description="That a step could keep busy, where `final.top: auto` needs to know."
    )
    pack: int = Field(1, description="The trials that shared its worker, itself included.")
    pack_room: int | None = Field(None, description="The trials like it that its GPU could run at once.")
    subset_classes: list[int] = Field([], description="Rows of each class, over its subsets but the first.")
    selector: str | None = Field(None, description="The one that it used, where that may not be the spec's.")
    guide_difference: str | None = Field(None, description="What GLISTER's check found, if anything.")
    wrong_labels: float | None = Field(
        None, description="The share of training labels that it found to be wrong, if it looked. 0 if few."
    )
    stopped_itself: bool = Field(
        False, description="Its loop ended on its own, and more epochs would change nothing."
    )
    reads_length: bool = Field(True, description="Its loop asked how many epochs it had.")
    may_be_kept: bool = Field(False, description="It left all that a finalist would, to be exported.")
    as_final: bool = Field(False, description="It ran just as a finalist of the same length would.")
    error: str | None = None
    failure: Failure | None = Field(None, description="The kind of `error`.")
    started_at: datetime | None = None
    seconds: float = 0
    training_seconds: float = 0
    selection_seconds: float = 0
    validation_seconds: float = 0
    selections: int = Field(0, description="Selections that the shared actor made for it.")
    selection_actor: str | None = Field(None, description="The Ray id of the actor that answered.")
    worker: Worker | None = None

    @staticmethod
    def failed(failure: Failure, error: str) -> "Outcome":
        """The outcome of a job that failed."""
        return Outcome(state=TrialState.FAILED, failure=failure, error=error)

    @property
    def metrics(self) -> dict[str, float]:
        """The last measurement's metrics and the footprint, by name."""
        return self.footprint | (self.measurements[-1].metrics if self.measurements else {})

    @property
    def own_seconds(self) -> float:
        """Its share of its worker's time."""
        return self.seconds / self.pack

    def updated(self, **fields: Any) -> Self:
        """A copy with other values, which are validated."""
        return self.model_validate(dict(self) | fields)


class _Assigned(BaseModel, frozen=True):
    number: int
    phase: Phase
    config_id: int
    config: Config
    origin: str = Field(
        description="One of centre, random, model, evolved, start, earlier, supernet and corrected."
    )
    bracket: int | None = None
    start_epoch: Epochs = Field(0, description="Above 0 when the trial continued from a checkpoint.")
    epochs: Epochs
    max_epochs: Epochs = Field(description="The length of its schedule, of which it may run only a part.")
    fraction: float | None = Field(None, description="Of the rows in each epoch, if the search chose it.")
    corrected_for: float | None = Field(
        None, description="The share of wrong labels that its loss allows for."
    )
    attempt: int = Field(description="Which launch of the study ran it; 1 unless the study was resumed.")
    retries: int = Field(0, description="Times that its worker died, and it carried on.")
    validation_score: float | None = Field(None, description="The objective's value.")


class Trial(Outcome, _Assigned, frozen=True):
    """One configuration, trained up to one rung, in the playoff or as a finalist; or one DARTS-PT search."""

    state: TrialState = TrialState.RUNNING

    @computed_field  # type: ignore[prop-decorator]
    @property
    def validation_accuracy(self) -> float | None:
        """From 0 to 1, in a classification."""
        return self.metrics.get("accuracy")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def validation_loss(self) -> float | None:
        """The loss that training minimises, on the validation rows."""
        return self.metrics.get("loss")

    @property
    def succeeded(self) -> bool:
        """Whether it ran to its end, and has a score."""
        return self.state is TrialState.SUCCEEDED

    @property
    def ended(self) -> bool:
        """Whether it has succeeded or failed, and so will not run again."""
        return self.state is TrialState.SUCCEEDED or self.state is TrialState.FAILED

    @property
    def refused(self) -> bool:
        """Whether the search proposed it, and it broke a constraint before it was trained."""
        return self.failure is Failure.INFEASIBLE and self.bracket is not None

    @property
    def is_unshortened(self) -> bool:
        """Whether its loop did all that it ever does, since it has no use for a length or a subset."""
        return self.stopped_itself and not self.reads_length and self.selector == "full"

    @property
    def length(self) -> Epochs:
        """The epochs at which its score compares with others'; on all the rows, if it has a `fraction`."""
        epochs = self.max_epochs if self.stopped_itself else self.epochs
        return round(epochs * self.fraction, 6) if self.fraction else epochs

    def with_outcome(self, outcome: Outcome, objective: str) -> "Trial":
        """The trial once its job has returned."""
        return self.model_copy(update=dict(outcome) | {"validation_score": outcome.metrics.get(objective)})
