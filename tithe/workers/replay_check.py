"""Whether a user's model does the same work in every step, so that a CUDA graph may stand for it."""

import copy
import io
import pickle
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tithe.models.outputs import main_output
from tithe.workers.random_state import get_random_state, set_random_state


def repeats_itself(model: nn.Module, inputs: Tensor) -> bool:
    """Train a copy of the model on the inputs a few times, and return whether Python took no part.

    A replay runs no Python. So the model must not read a tensor's values, draw random numbers outside the
    device, or change anything that it holds other than by writing into a tensor on the device.
    """
    # cuDNN keeps one state for their dropout in each process, and replaces it after every seeding.
    if any(isinstance(each, nn.RNNBase) and each.dropout and each.num_layers > 1 for each in model.modules()):
        return False
    before = get_random_state(inputs.device)
    try:
        twin, held = copy.deepcopy(model), list[Any]()
        _operations(twin, inputs)  # the first pass may fill caches
        seen = [(_python_state(twin, inputs.device, held), _operations(twin, inputs)) for _ in range(2)]
        return seen[0] == seen[1]
    except Exception:  # it waited for the device, or cannot be copied
        return False
    finally:
        set_random_state(before, inputs.device)


def _operations(model: nn.Module, inputs: Tensor) -> list[Any]:
    """Each operation of a forward and backward pass, with its arguments other than tensors."""
    operations: list[Any] = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(function.tags) and (
                function is not torch.ops.aten.index.Tensor  # only a mask makes its shape depend on values
            ):
                raise RuntimeError(f"{function} reads a tensor's values")
            operations.append((function, [each for each in tree_leaves((args, kwargs)) if _is_plain(each)]))
            return function(*args, **(kwargs or {}))

    model.zero_grad()
    with torch.compiler.set_stance("force_eager"), _without_waiting(inputs.device), Recorder():
        main_output(model(inputs.clone())).float().sum().backward()
    return operations


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | str)


@contextmanager
def _without_waiting(device: torch.device) -> Iterator[None]:
    """Have an operation that waits for the GPU raise."""
    if device.type != "cuda":
        yield
        return
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)


def _python_state(model: nn.Module, device: torch.device, held: list[Any]) -> bytes:
    """The model and the host's generators, pickled. `held` keeps what is named by its id alive."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> Any:
            if isinstance(value, Tensor):
                held.append(value)
                return f"{id(value)} {value._version if value.device != device else ''}"
            return str(id(value)) if isinstance(value, type) or hasattr(value, "__code__") else None

    generators = get_random_state(torch.device("cpu"))
    Pickler(file := io.BytesIO()).dump((model, generators | {"torch": generators["torch"].numpy().tobytes()}))
    return file.getvalue()
