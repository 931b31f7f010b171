"""The tasks, by their names in a spec."""

from tithe.data.dataset import DataInfo
from tithe.tasks.base import Task
from tithe.tasks.classification import Classification
from tithe.tasks.dense import PerPixel, PerToken
from tithe.tasks.multi_label import MultiLabel
from tithe.tasks.multi_output import MultiOutput
from tithe.tasks.regression import Regression

TASKS: dict[str, type[Task]] = {
    "classification": Classification,
    "regression": Regression,
    "multi-label": MultiLabel,
    "multi-output": MultiOutput,
    "per-pixel": PerPixel,
    "per-token": PerToken,
}


def task_of(info: DataInfo, objective: str = "loss", threshold: float | None = None) -> Task:
    """Return the task of the data that `info` describes."""
    return TASKS[info.task](info, objective, threshold)
