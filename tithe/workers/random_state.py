"""The process's global random generators, any of which a user's model may draw from."""

import random
from typing import Any

import numpy as np
import torch


def seed_globals(seed: int) -> None:
    """Seed the generators of torch, NumPy and Python."""
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def get_random_state(device: torch.device) -> dict[str, Any]:
    """Return the generators' states, in types that torch loads as weights."""
    kind, keys, *rest = np.random.get_state()
    state = {"torch": torch.get_rng_state(), "numpy": (kind, np.asarray(keys).tolist(), *rest)}
    state["python"] = random.getstate()
    return state | ({"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {})


def set_random_state(state: dict[str, Any], device: torch.device) -> None:
    """Restore what `get_random_state` returned, perhaps on another kind of device."""
    torch.set_rng_state(state["torch"])
    np.random.set_state(state["numpy"])
    random.setstate(state["python"])
    if device.type == "cuda" and "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"], device)
