from tithe.data.dataset import DataInfo
from tithe.tasks.base import Task
from tithe.tasks.classification import Classification
from tithe.tasks.regression import Regression

TASKS: dict[str, type[Task]] = {"classification": Classification, "regression": Regression}


def task_of(info: DataInfo) -> Task:
    return TASKS[info.task](info)
