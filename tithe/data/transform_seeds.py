"""Seeding the random transforms of a user's Dataset, without disturbing the training around them."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the CPU's global generators, which transforms draw from, and afterwards put them back."""
    states: Any = torch.get_rng_state(), np.random.get_state(), random.getstate()
    for set_seed in (torch.default_generator.manual_seed, np.random.seed, random.seed):
        set_seed(seed)
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])
        random.setstate(states[2])
