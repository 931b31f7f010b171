"""Hyperparameter search on a tenth of the data, proved on all of it."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tithe.client import Client
    from tithe.errors import TitheError
    from tithe.predictor import load
    from tithe.running import run
    from tithe.sampler import SubsetSampler

__all__ = ["Client", "SubsetSampler", "TitheError", "load", "run"]

_HOMES = {
    "Client": "client",
    "SubsetSampler": "sampler",
    "TitheError": "errors",
    "load": "predictor",
    "run": "running",
}


def __getattr__(name: str) -> Any:
    """On use, because the controller does without torch and the training core without the rest."""
    if name in ("lightning", "nas", "transformers"):
        return importlib.import_module(f"tithe.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'tithe' has no attribute {name!r}")
    return pkgutil.resolve_name(f"tithe.{_HOMES[name]}:{name}")
