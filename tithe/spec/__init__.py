"""The study spec. `parse_spec` and `load_spec` are the ways in: they report every mistake at once."""

from tithe.spec.loading import load_spec, parse_spec, read_document
from tithe.spec.problems import Problem, SpecError
from tithe.spec.study import StudySpec

__all__ = ["Problem", "SpecError", "StudySpec", "load_spec", "parse_spec", "read_document"]
