"""The tasks, by their names in a spec."""

from tithe.data.dataset import DataInfo
from tithe.tasks.base import Task
from tithe.tasks.classification import Classification
from tithe.tasks.regression import Regression

TASKS: dict[str, type[Task]] = {"classification": Classification, "regression": Regression}


def task_of(info: DataInfo, objective: str = "loss", threshold: float | None = None) -> Task:
    """Return the task of the data that `info` describes."""
    return TASKS[info.task](info, objective, threshold)
