"""Refuses a spec that needs an extra which this environment lacks."""

from tithe.extras import missing_extra
from tithe.spec.problems import Problem, SpecError
from tithe.spec.study import StudySpec


def require_extras(spec: StudySpec) -> None:
    """Raise a SpecError that gives the line to run for each missing extra.

    It is no part of parsing, since a client needs no extra to submit to a service that has it.
    """
    chosen = {"search.algorithm": spec.search.algorithm, "subset.selector": spec.subset.selector}
    if spec.final.pretrain:
        chosen["final.pretrain.selector"] = spec.final.pretrain.selector
    problems = [Problem.at([key], advice) for key, name in chosen.items() if (advice := missing_extra(name))]
    if problems:
        raise SpecError(problems)
