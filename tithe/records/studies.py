"""Studies as the API returns them."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from tithe.hyperparameters import Config
from tithe.records.measurements import Epochs
from tithe.records.provenance import RowsDigest
from tithe.records.trials import Phase, Pretrained
from tithe.records.users import ADMIN

MAX_CLASSES_COUNTED = 100

StudyState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Item = TypeVar("Item")


class Best(BaseModel):
    """A leading trial's configuration and scores."""

    config: Config
    validation_score: float = Field(description="The objective's value.")
    validation_accuracy: float | None = Field(description="Null in a regression.")
    validation_loss: float | None
    metrics: dict[str, float] = Field({}, description="Every metric by name, on the validation rows.")
    architecture: str | Config | None = None
    trial: int
    phase: Phase
    epochs: Epochs
    fraction: float | None = Field(None, description="Of the rows in each epoch, if the search chose it.")
    parameters: int | None = None
    q: float | None = None
    pretraining: Pretrained | None = None
    corrected_for: float | None = Field(
        None, description="The share of wrong labels that its loss allowed for."
    )


class Final(Best):
    """The kept model, with its scores on the test rows."""

    test_metrics: dict[str, float] = {}
    test_score: float | None = None
    test_accuracy: float | None
    test_baseline: float | None = Field(None, description="The test score of a constant guess.")


class DataSummary(BaseModel):
    """The data that a study trains on."""

    rows: dict[str, int] = Field(description="In each of the four splits.")
    classes: list[str] = Field(description="Their names; empty for a regression or past 100 classes.")
    class_rows: list[int] = Field(description="Training rows of each.")
    fingerprint: str
    digests: dict[str, RowsDigest] = Field({}, description="Of the `validation` and `test` rows.")
    notes: list[str] = Field([], description="Columns and rows that were left out, and why.")


class SelectorChoice(BaseModel):
    """The selector that a study came to, where its spec named none or another."""

    name: str
    reason: str


class Cost(BaseModel):
    """The time that a study has taken."""

    wall_seconds: float = Field(0, description="Time spent running, without time in the queue.")
    search_seconds: float = Field(
        0, description="From the first trial's start to the last search trial's end."
    )
    final_seconds: float = Field(0, description="The same span for the finalists.")
    final_worker_seconds: float = Field(0, description="The finalists' times, added up.")
    worker_seconds: float = Field(0, description="The search trials' times, added up.")
    selection_seconds: float = Field(0, description="The part of worker_seconds spent choosing subsets.")
    trainings: float | None = Field(
        None, description="All the study's work, as a multiple of one final training."
    )


class Progress(BaseModel):
    """How far a study has come."""

    phase: Literal["starting", "search", "playoff", "final", "done"] = "starting"
    trials_done: int = 0
    trials_failed: int = 0
    trials_planned: int = 0
    trials_refused: int = Field(0, description="Never trained, for a constraint. No other count has them.")
    configurations: int = Field(0, description="Different configurations started so far.")
    expected_end: datetime | None = None


class Resumption(BaseModel):
    """A resume or an extension that has not run to its end."""

    trials: int = Field(description="That it added to the budget.")
    time: float = Field(description="Seconds that it added to limits.time.")
    earlier: Literal["complete", "stopped early"] | None = Field(
        description="How the study had succeeded, if it had. That result stands until this one is ready."
    )
    attempt: int = Field(description="Trials with this `attempt`, or a later one, are from its latest try.")


class Summary(BaseModel):
    """What a study's trials add up to."""

    best: Best | None = None
    final: Final | None = None
    baseline: float | None = Field(None, description="The validation score of a constant guess.")
    warning: str | None = Field(None, description="Why the scores mean less than they seem to.")
    starts: list[Best] = Field([], description="How far each of search.start got.")
    pareto: list[Best] = Field([], description="With several objectives, the trials that none dominates.")
    selector: SelectorChoice | None = None
    wrong_labels: float | None = Field(None, description="An estimate of their share. 0 if few.")
    data: DataSummary | None = None
    cost: Cost = Cost()
    progress: Progress = Progress()
    resumption: Resumption | None = None

    @property
    def extension(self) -> Resumption | None:
        """The unfinished resumption of a study that had succeeded."""
        return self.resumption if self.resumption and self.resumption.earlier else None


class Study(Summary):
    """A submitted spec, with its state and results."""

    id: str
    name: str
    owner: str = Field(ADMIN, description="The user who submitted it.")
    state: StudyState
    status: str | None = Field(description="What the study is waiting for, or why it ended early.")
    error: str | None
    spec: dict[str, Any] = Field(description="As it was submitted, with every default filled in.")
    plan: dict[str, Any] = Field(
        description="The spec with each `auto` settled as soon as it can be, and with added trials and time."
    )
    commit: str | None = Field(None, description="The git commit of its code.")
    dirty: bool | None = Field(None, description="Whether that code had changes that were not committed.")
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


class Page(BaseModel, Generic[Item]):
    """Part of a list."""

    items: list[Item]
    next: int | None = Field(description="Pass as `cursor` for the next page; null on the last.")
