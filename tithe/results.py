"""Studies and trials as the API returns them."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from tithe.hyperparameters import Config

StudyState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Item = TypeVar("Item")


class Worker(BaseModel):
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


class Trial(BaseModel):
    """One configuration, trained up to one rung, in the playoff or as a finalist; or one DARTS-PT search."""

    number: int
    phase: Literal["search", "playoff", "final"]
    state: Literal["running", "succeeded", "failed", "cancelled"] = "running"
    config_id: int
    config: Config
    origin: str = Field(description="How the configuration was proposed: random, model, evolved or supernet.")
    bracket: int | None = None
    start_epoch: int = Field(0, description="Above 0 when the trial continued from a checkpoint.")
    epochs: int
    attempt: int = Field(description="Which launch of the study ran it; 1 unless the study was resumed.")
    architecture: str | None = None
    decisions: list[Decision] = Field([], description="A DARTS-PT search's projection, in order.")
    validation_accuracy: float | None = None
    validation_loss: float | None = None
    error: str | None = None
    started_at: datetime | None = None
    seconds: float = 0
    selection_seconds: float = 0
    selections: int = Field(0, description="Selections that the shared actor made for it.")
    selection_actor: str | None = Field(None, description="The Ray id of the actor that answered.")
    worker: Worker | None = None


class Best(BaseModel):
    config: Config
    validation_accuracy: float
    validation_loss: float
    architecture: str | None = None
    trial: int
    phase: Literal["search", "playoff", "final"]
    epochs: int


class Final(Best):
    test_accuracy: float


class Cost(BaseModel):
    wall_seconds: float = Field(0, description="Time spent running, without time in the queue.")
    search_seconds: float = Field(
        0, description="From the first trial's start to the last search trial's end."
    )
    final_seconds: float = Field(0, description="The same span for the finalists.")
    worker_seconds: float = Field(0, description="The search trials' times, added up.")
    selection_seconds: float = Field(0, description="The part of worker_seconds spent choosing subsets.")


class Progress(BaseModel):
    phase: Literal["starting", "search", "playoff", "final", "done"] = "starting"
    trials_done: int = 0
    trials_failed: int = 0
    trials_planned: int = 0
    configurations: int = Field(0, description="Different configurations started so far.")
    expected_end: datetime | None = None


class Summary(BaseModel):
    best: Best | None = None
    final: Final | None = None
    cost: Cost = Cost()
    progress: Progress = Progress()


class Study(Summary):
    id: str
    name: str
    state: StudyState
    status: str | None = Field(description="What the study is waiting for, or why it ended early.")
    error: str | None
    spec: dict[str, Any] = Field(description="The StudySpec, with every default filled in.")
    created_at: datetime
    finished_at: datetime | None

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: int | None = Field(description="Pass as `cursor` for the next page; null on the last.")
