"""Keeps credentials out of specs."""

from collections.abc import Iterator
from typing import Any

from tithe.masking import has_credentials, mask
from tithe.spec.problems import Problem, SpecError

REFUSAL = "must not hold credentials, since specs are stored and shown; put them in the workers' environment"


def refuse_credentials(document: Any) -> None:
    """Raise a SpecError that names each key whose value has an address with credentials, and quotes none."""
    if problems := [Problem.at(location, REFUSAL) for location in _locations(document, ())]:
        raise SpecError(problems)


def _locations(value: Any, location: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(value, str) and has_credentials(value):
        yield location
    elif isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _locations(each, (*location, mask(str(key), ())))
