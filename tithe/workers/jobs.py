"""What the driver sends to a worker and gets back. Free of torch, so the driver starts quickly."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tithe.data.cache import load_images
from tithe.data.dataset import Splits, make_splits
from tithe.hyperparameters import Config
from tithe.settings import Home
from tithe.spec import StudySpec

# The measured fields of a results.Trial, or `test_accuracy`. It has `error` if the job failed.
Outcome = dict[str, Any]


@dataclass(frozen=True)
class Job:
    kind: Literal["search", "playoff", "final", "test"]
    trial: int
    config_id: int
    config: Config
    epochs: int
    load_from: Path | None
    save_to: Path | None
    progress: Path | None  # saved now and then, so that an interrupted job need not start again
    time_limit: float | None = None
    deadline: float | None = None
    hang_report: Path | None = None  # where it writes its stack if either of those ends it


def load_splits(spec: StudySpec, home: Home) -> Splits:
    images = load_images(spec.data.locate(home.downloads), home.cache)
    return make_splits(*images, spec.data.validation, spec.seed)
