"""A Dataset's items, which may be dicts or tuples of tensors, and the batches that are made of them."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tithe.data.dataset import IGNORED
from tithe.errors import TitheError

TARGET_KEYS = ("labels", "label", "targets", "target", "y")


@dataclass(frozen=True)
class Batch:
    """Several inputs for some rows, which can be sliced, cloned and moved as one tensor can.

    `values` are dicts and tuples, to any depth. Each leaf is a tensor, or a list with a value for each row.
    """

    values: Any

    def map(self, change: Callable[[Any], Any]) -> "Batch":
        """Return the batch with each leaf changed."""
        return Batch(_mapped(self.values, change))

    def __len__(self) -> int:
        return len(next(each for each in leaves(self.values) if isinstance(each, Tensor | list)))

    def __getitem__(self, rows: slice) -> "Batch":
        return self.map(lambda leaf: leaf[rows])

    def __iter__(self) -> Iterator[Any]:
        return (_mapped(self.values, itemgetter(row)) for row in range(len(self)))

    def to(self, *args: Any, **kwargs: Any) -> "Batch":
        """Apply `Tensor.to` to the tensors at every depth, and leave the rest alone."""
        return Batch(_each_tensor(self.values, lambda tensor: tensor.to(*args, **kwargs)))

    def clone(self, **kwargs: Any) -> "Batch":
        """Copy the tensors."""
        return Batch(_each_tensor(self.values, lambda tensor: tensor.clone(**kwargs)))


Inputs = Tensor | Batch


def leaves(values: Any) -> Iterator[Any]:
    """Yield what dicts and tuples hold, at any depth."""
    if not has_parts(values):
        yield values
        return
    for each in (values[key] for key in _keys(values)) if isinstance(values, Mapping) else values:
        yield from leaves(each)


def with_first_again(inputs: Any) -> Any:
    """Return a tensor or a batch with its first row repeated at the end."""
    if isinstance(inputs, Batch):
        return inputs.map(with_first_again)
    return torch.cat([inputs, inputs[:1]]) if isinstance(inputs, Tensor) else inputs + inputs[:1]


def target_key(item: Any, place: str, named: str | None = None) -> str | None:
    """Return the key of a dict's target, which is `named` or has a usual name. A tuple has none."""
    if not isinstance(item, Mapping):
        return None
    wanted = [named] if named else TARGET_KEYS
    if key := next((key for key in wanted if key in item), None):
        return key
    raise TitheError(
        f"{place} has no key {' or '.join(wanted)} for its target, only {', '.join(map(str, item))}"
    )


def split_item(item: Any, place: str, named: str | None = None) -> tuple[Any, Any]:
    """Return the inputs and the target of an item, or of a whole batch. A tuple's target is its last part."""
    if key := target_key(item, place, named):
        return {name: item[name] for name in item if name != key}, item[key]
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise TitheError(
            f"{place} must be a dict, or a tuple of its inputs and its target, and is a {type(item).__name__}"
        )
    return item[0] if len(item) == 2 else tuple(item[:-1]), item[-1]


def has_parts(inputs: Any) -> bool:
    """Return whether one row's inputs are several, where a tuple of mere numbers is one."""
    if isinstance(inputs, tuple):
        return not all(isinstance(each, Number) or getattr(each, "ndim", None) == 0 for each in inputs)
    return isinstance(inputs, Mapping)


def as_tensor(value: Any) -> Tensor | None:
    """Return numbers in any form as a tensor, with fractions in float32. Anything else gives None."""
    if not isinstance(value, Tensor):
        try:
            array = (
                np.array(value) if isinstance(value, np.ndarray | np.generic | Number | Sequence) else None
            )
        except ValueError:  # it is ragged
            return None
        if array is None or array.dtype.kind not in "biuf":
            return None
        value = torch.from_numpy(array)
    return value.detach().float() if value.dtype == torch.float64 else value.detach()  # type: ignore[no-any-return]


def padded(tensors: Sequence[Tensor], fill: float = 0) -> Tensor:
    """Stack tensors, with each axis padded at its end to the longest."""
    shapes = {each.shape for each in tensors}
    if len(shapes) == 1:
        return torch.stack(list(tensors))
    if len({len(shape) for shape in shapes}) > 1:
        raise TitheError(
            f"rows of the shapes {', '.join(sorted(str(tuple(each)) for each in shapes))} make no batch"
        )
    largest = max(tensors, key=Tensor.numel)  # an empty list has no type of its own
    stacked = largest.new_full((len(tensors), *map(max, zip(*shapes, strict=True))), fill)
    for row, each in zip(stacked, tensors, strict=True):
        row[tuple(map(slice, each.shape))] = each
    return stacked


def collate(rows: Sequence[Any]) -> Any:
    """Join rows' inputs. Numbers become tensors, padded with 0, and other values become lists."""
    first = rows[0]
    if has_parts(first):
        keys = _keys(first)
        if other := next((each for each in rows if not has_parts(each) or _keys(each) != keys), None):
            found = ", ".join(map(str, _keys(other))) if has_parts(other) else f"a {type(other).__name__}"
            raise TitheError(
                f"every row needs the same inputs, and one has {', '.join(map(str, keys))}, another {found}"
            )
        parts = {key: collate([each[key] for each in rows]) for key in keys}
        return parts if isinstance(first, Mapping) else tuple(parts.values())
    tensors = [tensor for tensor in map(as_tensor, rows) if tensor is not None]
    return padded(tensors) if len(tensors) == len(rows) else list(rows)


def repeats_an_input(inputs: Any, targets: Tensor) -> bool:
    """Return whether the targets, where they count, are an input's ids, as a causal language model's are."""
    counted = targets != IGNORED
    tensors = (each for each in map(as_tensor, leaves(inputs)) if each is not None)
    return bool(not targets.is_floating_point() and (targets > 1).any()) and any(
        each.shape == targets.shape and bool((each == targets)[counted].all()) for each in tensors
    )


def next_tokens(labels: Tensor) -> Tensor:
    """Return, for each position, the label of the one after it."""
    return torch.nn.functional.pad(labels[:, 1:], (0, 1), value=IGNORED)


def digest(values: Any) -> int:
    """Return a 63-bit hash of the numbers, text and pictures in an item or a part of one."""
    content = hashlib.sha256()
    for leaf in leaves(values):
        if (tensor := as_tensor(leaf)) is not None:
            content.update(f"{tuple(tensor.shape)}".encode())
            content.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
        elif hasattr(leaf, "tobytes"):
            content.update(leaf.tobytes())
        elif isinstance(leaf, list):
            content.update(repr([digest(each) for each in leaf]).encode())
        elif isinstance(leaf, str | bytes):
            content.update(repr(leaf).encode())
    return int.from_bytes(content.digest()[:8]) >> 1


def _keys(values: Any) -> list[Any]:
    return sorted(values, key=str) if isinstance(values, Mapping) else list(range(len(values)))


def _mapped(values: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(values, Mapping):
        return {key: _mapped(each, change) for key, each in values.items()}
    return tuple(_mapped(each, change) for each in values) if isinstance(values, tuple) else change(values)


def _each_tensor(values: Any, change: Callable[[Tensor], Tensor]) -> Any:
    def in_leaf(leaf: Any) -> Any:
        if isinstance(leaf, list):
            return [_each_tensor(each, change) for each in leaf]
        return change(leaf) if isinstance(leaf, Tensor) else leaf

    return _mapped(values, in_leaf)
