"""Targets that are tensors: which task they make, and the form that training needs them in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import IGNORED, Labels
from tithe.data.task_names import Task
from tithe.errors import TitheError

WHITE = 255


def stacked(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Join blocks of targets. Shorter ones are padded: whole numbers with IGNORED, and fractions with NaN."""
    if len({each.shape[1:] for each in parts}) == 1:
        return np.concatenate(parts)
    if len({each.ndim for each in parts}) > 1:
        raise TitheError("the rows' targets differ in their number of axes")
    shape = np.max([each.shape[1:] for each in parts], axis=0)
    return np.concatenate([padded_to(each, shape) for each in parts])


def padded_to(targets: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    """Pad each row's target to this shape."""
    widths = [(0, 0), *((0, size - own) for size, own in zip(shape, targets.shape[1:], strict=True))]
    return np.pad(targets, widths, constant_values=np.nan if targets.dtype.kind == "f" else IGNORED)


def infer_tensor_task(targets: NDArray[Any], like_tokens: bool) -> Task:
    """Tell the task, or raise if several suit. `like_tokens` says that each is as long as its row's ids."""
    binary = _is_binary(targets)
    if targets.dtype.kind == "f" and not binary:
        return "multi-output"
    if targets.ndim > 2:
        return "per-pixel"
    if (targets == IGNORED).any() or (like_tokens and not binary):
        return "per-token"
    if binary and not like_tokens:
        return "classification" if _is_one_hot(targets) else "multi-label"
    raise TitheError(
        f"each target is {targets.shape[1]} whole numbers, which leaves their meaning open. "
        f"Set data.task to {'multi-label' if binary else 'multi-output'} or per-token"
    )


def check_tensor_targets(targets: NDArray[Any], task: Task, name: str) -> None:
    """Refuse targets that do not suit the task."""
    shape = targets.shape[1:]
    if task == "multi-output":
        needs = "targets of one shape" if np.isnan(targets).any() or _may_be_padded(targets) else None
    elif task == "multi-label":
        needs = None if len(shape) == 1 and _is_binary(targets) else "a 0 or 1 for each label"
    elif task == "classification":
        needs = None if _is_one_hot(targets) else "one class for each row"
    elif task == "regression":
        needs = "one number for each row"
    elif (len(shape) == 1) != (task == "per-token"):
        needs = "a sequence of classes" if task == "per-token" else "a mask of two or more axes"
    elif ((targets % 1 != 0) | ((targets < 0) & (targets != IGNORED))).any() or targets.max() < 0:
        needs = f"class numbers from 0, with {IGNORED} where there is nothing to learn"
    elif task == "per-pixel" and targets.max() == WHITE and not (targets == WHITE - 1).any():
        needs = f"class numbers from 0; write {WHITE} as its class's number, or as {IGNORED} to ignore it"
    else:
        needs = None
    if needs:
        raise TitheError(
            f"{name}: a {task} task needs {needs}, and the targets have the shape {shape} "
            f"and run from {np.nanmin(targets):g} to {np.nanmax(targets):g}"
        )


def as_task_targets(targets: NDArray[Any], task: Task) -> Labels:
    """Convert targets that suit the task. Classes keep a narrow type, since masks are large."""
    if task == "multi-output":
        return targets.astype(np.float64)
    if task == "multi-label":
        return targets.astype(bool)
    if task == "per-pixel" and targets.ndim > 3 and targets.shape[1] == 1:
        targets = targets[:, 0]
    return targets.astype(np.int32) if targets.dtype.kind == "f" else targets


def _is_binary(targets: NDArray[Any]) -> bool:
    return bool(((targets == 0) | (targets == 1)).all())


def _is_one_hot(targets: NDArray[Any]) -> bool:
    return targets.ndim == 2 and _is_binary(targets) and bool((targets.sum(axis=1) == 1).all())


def _may_be_padded(targets: NDArray[Any]) -> bool:
    return targets.dtype.kind != "f" and bool((targets[..., -1] == IGNORED).any())
