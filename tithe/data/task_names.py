"""The names of the tasks, apart from NumPy, which most commands do without."""

from typing import Literal

Task = Literal["classification", "regression", "multi-label", "multi-output", "per-pixel", "per-token"]

ROW_TASKS = ("classification", "regression")  # whose targets are one value for each row
