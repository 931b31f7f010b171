"""Saving and restoring all the state of a user's optimiser.

Torch's own loading casts every tensor to its parameter's dtype, cannot read text or NumPy arrays, replaces
the groups that a wrapper shares with the optimiser inside it, and knows nothing of attributes.
"""

from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

ATTRIBUTES = "attributes of the optimiser"  # beside the keys of its own state_dict
DEVICE_OPTIONS = ("params", "fused", "foreach", "capturable")  # a trial may go on on another device


def whole_state(optimizer: Optimizer) -> dict[str, Any]:
    """Return the state_dict, with the attributes that hold data and the optimisers that it wraps."""
    state = dict(optimizer.state_dict())
    if "param_groups" in state:  # a function is no state, and may not pickle
        state["param_groups"] = [
            {key: value for key, value in group.items() if not callable(value)}
            for group in state["param_groups"]
        ]
    attributes = {
        name: whole_state(value) if isinstance(value, Optimizer) else value
        for name, value in vars(optimizer).items()
        if name not in ("state", "defaults") and (isinstance(value, Optimizer) or _is_data(value))
    }
    return state | {ATTRIBUTES: attributes}


def restore_whole_state(optimizer: Optimizer, saved: dict[str, Any], device: torch.device) -> None:
    """Restore in place what `whole_state`, or the optimiser's state_dict, returned."""
    saved = dict(saved)
    for name, value in saved.pop(ATTRIBUTES, {}).items():
        if isinstance(live := getattr(optimizer, name, None), Optimizer):
            restore_whole_state(live, value, device)
        else:
            setattr(optimizer, name, _restored(live, value, device))
    if type(optimizer).load_state_dict is not Optimizer.load_state_dict:
        for group, kept in zip(optimizer.param_groups, saved.get("param_groups", ()), strict=False):
            kept.update({key: value for key, value in group.items() if callable(value)})
        optimizer.load_state_dict(saved)
        return
    states = dict(saved["state"])
    for group, kept in zip(optimizer.param_groups, saved["param_groups"], strict=True):
        for key in kept.keys() - set(DEVICE_OPTIONS):
            group[key] = _restored(group.get(key), kept[key], device)
        for parameter, number in zip(group["params"], kept["params"], strict=True):
            if number in states:
                optimizer.state[parameter] = _restored(None, states[number], device)
                if "step" in states[number] and not (group.get("fused") or group.get("capturable")):
                    optimizer.state[parameter]["step"] = states[number]["step"]  # torch counts on the CPU
                del states[number]
    optimizer.state.update(_restored(None, states, device))  # what belongs to no parameter


def _is_data(value: Any) -> bool:
    if type(value) is dict:
        return all(isinstance(key, str | int) and _is_data(each) for key, each in value.items())
    if type(value) in (list, tuple, deque):
        return all(map(_is_data, value))
    plain = isinstance(
        value, int | float | str | np.generic | np.ndarray | np.random.Generator | Tensor | None
    )
    return plain and not isinstance(value, nn.Parameter)


def _restored(live: Any, saved: Any, device: torch.device) -> Any:
    """The saved value on the device. A live tensor is filled in, since something else may refer to it."""
    if isinstance(saved, Tensor):
        fits = isinstance(live, Tensor) and (live.shape, live.dtype) == (saved.shape, saved.dtype)
        return live.detach().copy_(saved) if fits else saved.to(device)
    if type(saved) is dict:
        known = live if isinstance(live, dict) else {}
        return {key: _restored(known.get(key), each, device) for key, each in saved.items()}
    if type(saved) in (list, tuple, deque):
        lives = live if type(live) is type(saved) and len(live) == len(saved) else [None] * len(saved)
        values = [_restored(one, each, device) for one, each in zip(lives, saved, strict=True)]
        return deque(values, saved.maxlen) if isinstance(saved, deque) else type(saved)(values)
    return saved
