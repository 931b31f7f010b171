"""What the driver sends to a worker and gets back. Free of torch, so the driver starts quickly."""

from dataclasses import dataclass
from typing import Any, Literal

from tithe.hyperparameters import Config
from tithe.spec import StudySpec

CHECKPOINTS = "checkpoints"  # the folder, in a study's files

# The measured fields of a Trial or, from a test, of a Final. It has `error` if the job
# failed, and `fatal` too if no other job could do better.
Outcome = dict[str, Any]


@dataclass(frozen=True)
class Assignment:
    """What all of a study's jobs have in common."""

    study_id: str
    spec: StudySpec
    gpus: float
    fingerprint: str  # of the data that the study began with


@dataclass(frozen=True)
class Job:
    """Checkpoints are names in the study's files. Without its `load_from`, a job trains from the start."""

    phase: Literal["search", "playoff", "final"]
    trial: int
    config_id: int
    config: Config
    epochs: int
    load_from: str | None
    save_to: str | None
    test: bool = False  # test the model and keep it, in place of validating it
    time_limit: float | None = None
    deadline: float | None = None
    slots: int = 1  # of the study's, that no other job needs while this one runs

    @property
    def progress(self) -> str:
        """Saved now and then, so that an interrupted job need not start again."""
        return f"{CHECKPOINTS}/progress-{self.trial}.pt"

    @property
    def kill_time(self) -> str:
        """Holds the time at which the worker will end itself, if there is a time limit."""
        return f"{CHECKPOINTS}/alarm-{self.trial}"
