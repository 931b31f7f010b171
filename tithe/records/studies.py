"""Studies and trials as the API returns them."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from tithe.hyperparameters import Config

MAX_CLASSES_COUNTED = 100

StudyState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Failure = Literal["diverged", "exception", "timeout", "died"]
Item = TypeVar("Item")


class Worker(BaseModel):
    node: str | None = None
    pid: int
    device: str
    precision: str
    peak_memory_bytes: int


class Decision(BaseModel):
    subject: str
    without: dict[str, float] = Field(
        description="Accuracy, or minus the loss, with each candidate left out."
    )
    outcome: str


class Strengths(BaseModel):
    edge: str
    weights: dict[str, float] = Field(description="The softmax of alpha.")


class Pretrained(BaseModel):
    epochs: int
    fraction: float
    q: float = Field(description="The subset's.")


class Trial(BaseModel):
    """One configuration, trained up to one rung, in the playoff or as a finalist; or one DARTS-PT search."""

    number: int
    phase: Literal["search", "playoff", "final"]
    state: Literal["running", "succeeded", "failed", "cancelled"] = "running"
    config_id: int
    config: Config
    origin: str = Field(
        description="How the configuration was proposed: random, model, evolved, start or supernet."
    )
    bracket: int | None = None
    start_epoch: int = Field(0, description="Above 0 when the trial continued from a checkpoint.")
    epochs: int
    attempt: int = Field(description="Which launch of the study ran it; 1 unless the study was resumed.")
    retries: int = Field(0, description="Times that its worker died, and it carried on.")
    architecture: str | None = None
    decisions: list[Decision] = Field([], description="A DARTS-PT search's projection, in order.")
    alpha: list[Strengths] = []
    validation_score: float | None = Field(None, description="The objective's value.")
    validation_accuracy: float | None = None
    validation_loss: float | None = None
    baseline: float | None = Field(None, description="The validation score of a constant guess.")
    parameters: int | None = None
    q: float | None = Field(None, description="Training rows x outputs / parameters.")
    pretraining: Pretrained | None = None
    useful_threads: int | None = Field(
        None, description="That a step could keep busy, where `final.top: auto` needs to know."
    )
    subset_classes: list[int] = Field([], description="Rows of each class, over its subsets but the first.")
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


Event = tuple[Literal["ask", "tell"], Trial]  # a trial's start or end


class Best(BaseModel):
    config: Config
    validation_score: float = Field(description="The objective's value.")
    validation_accuracy: float | None = Field(description="Null in a regression.")
    validation_loss: float
    architecture: str | None = None
    trial: int
    phase: Literal["search", "playoff", "final"]
    epochs: int
    parameters: int | None = None
    q: float | None = None
    pretraining: Pretrained | None = None


class Final(Best):
    test_score: float | None = None
    test_accuracy: float | None
    test_baseline: float | None = Field(None, description="The test score of a constant guess.")


class DataSummary(BaseModel):
    rows: dict[str, int] = Field(description="In each of the four splits.")
    classes: list[str] = Field(description="Their names; empty for a regression or past 100 classes.")
    class_rows: list[int] = Field(description="Training rows of each.")
    fingerprint: str
    notes: list[str] = Field([], description="Columns and rows that were left out, and why.")


class Cost(BaseModel):
    wall_seconds: float = Field(0, description="Time spent running, without time in the queue.")
    search_seconds: float = Field(
        0, description="From the first trial's start to the last search trial's end."
    )
    final_seconds: float = Field(0, description="The same span for the finalists.")
    final_worker_seconds: float = Field(0, description="The finalists' times, added up.")
    worker_seconds: float = Field(0, description="The search trials' times, added up.")
    selection_seconds: float = Field(0, description="The part of worker_seconds spent choosing subsets.")


class Progress(BaseModel):
    phase: Literal["starting", "search", "playoff", "final", "done"] = "starting"
    trials_done: int = 0
    trials_failed: int = 0
    trials_planned: int = 0
    configurations: int = Field(0, description="Different configurations started so far.")
    expected_end: datetime | None = None


class Resumption(BaseModel):
    """A resume or an extension that has not run to its end."""

    trials: int = Field(description="That it added to the budget.")
    time: float = Field(description="Seconds that it added to limits.time.")
    earlier: Literal["complete", "stopped early"] | None = Field(
        description="How the study had succeeded, if it had. That result stands until this one is ready."
    )
    position: int = Field(description="Trials' starts and ends, counted up to its latest try.")


class Summary(BaseModel):
    best: Best | None = None
    final: Final | None = None
    baseline: float | None = Field(None, description="The validation score of a constant guess.")
    warning: str | None = Field(None, description="Why the scores mean less than they seem to.")
    starts: list[Best] = Field([], description="How far each of search.start got.")
    data: DataSummary | None = None
    cost: Cost = Cost()
    progress: Progress = Progress()
    resumption: Resumption | None = None

    @property
    def extension(self) -> Resumption | None:
        """The unfinished resumption of a study that had succeeded."""
        return self.resumption if self.resumption and self.resumption.earlier else None


class Study(Summary):
    id: str
    name: str
    state: StudyState
    status: str | None = Field(description="What the study is waiting for, or why it ended early.")
    error: str | None
    spec: dict[str, Any] = Field(description="The StudySpec, with every default filled in.")
    created_at: datetime
    finished_at: datetime | None
    dashboard: str | None = Field(None, description="Its latest job in the Ray dashboard.")

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def fulfilled(self) -> bool:
        """Whether it succeeded in all that was asked of it, its latest extension included."""
        return self.state == "succeeded" and not self.resumption


class TimeSpent(BaseModel):
    """Seconds, added up over the workers."""

    training: float
    selection: float
    validation: float
    other: float = Field(description="Building models, checkpoints and, in DARTS-PT, projection.")
    waiting: float = Field(description="Starting up, and standing idle.")
    workers: int


class Saving(BaseModel):
    """An estimate of how many times longer it would have taken with all the data."""

    search: float
    study: float


class Placing(BaseModel):
    config_id: int
    search_rank: int
    search_score: float | None
    final_rank: int
    final_score: float | None
    final_epochs: int


class ClassShare(BaseModel):
    name: str
    of_subsets: float
    of_data: float


class Insights(BaseModel):
    time: TimeSpent | None
    saving: Saving | None
    finalists: list[Placing]
    classes: list[ClassShare] = Field(description="Most favoured first.")
    importance: dict[str, float]


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: int | None = Field(description="Pass as `cursor` for the next page; null on the last.")
