"""Independent random streams, each a pure function of its name.

No stream outlives an epoch, so a resumed run draws the same numbers.
"""

import hashlib

import numpy as np


def derive_seed(*name: int | str) -> int:
    """Return the 32-bit seed that belongs to a name."""
    return int.from_bytes(hashlib.sha256(repr(name).encode()).digest()[:4])


def stream(*name: int | str) -> np.random.Generator:
    """Return the generator that belongs to a name."""
    return np.random.default_rng(derive_seed(*name))
