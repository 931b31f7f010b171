"""The keys that name the user's functions and packages."""

from typing import Annotated

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator

from tithe.data.sources import is_function
from tithe.spec.fields import Line, Section


def check_function(name: str) -> str:
    """Refuse a name that is not of the form module:function."""
    if not is_function(name):
        raise ValueError("must be of the form module:function")
    if name.partition(":")[0].endswith(".py"):
        raise ValueError("name the module without .py")
    return name


def _check_package(text: str) -> str:
    try:
        Requirement(text)
    except InvalidRequirement:
        raise ValueError("must be a pip requirement, such as timm or timm>=1.0") from None
    return text


Function = Annotated[Line, AfterValidator(check_function)]
Package = Annotated[Line, AfterValidator(_check_package)]


class HooksSpec(Section):
    """The user's functions that replace parts of the built-in loop."""

    optimizer: Function | None = None
    schedule: Function | None = None
    loss: Function | None = None
