"""The study spec. `parse_spec` and `load_spec` are the ways in: they report every mistake at once."""

import importlib
from typing import TYPE_CHECKING, Any

from tithe.spec.problems import Problem, SpecError

if TYPE_CHECKING:
    from tithe.spec.loading import load_spec, parse_spec, read_document
    from tithe.spec.study import StudySpec

__all__ = ["Problem", "SpecError", "StudySpec", "load_spec", "parse_spec", "read_document"]


def __getattr__(name: str) -> Any:
    """On use, because most commands read no spec, and its models take a third of their time."""
    if name not in __all__:
        raise AttributeError(f"module 'tithe.spec' has no attribute {name!r}")
    return getattr(importlib.import_module("tithe.spec.loading"), name)
