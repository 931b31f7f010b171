"""Finding the user's functions, and reporting what they raise."""

import pkgutil
import traceback
from collections.abc import Callable
from typing import Any

from tithe.errors import TitheError
from tithe.masking import mask

MAX_TRACEBACK_CHARACTERS = 4000


def find_function(name: str) -> Callable[..., Any]:
    """`name` is module:function."""
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(name)
    except ModuleNotFoundError as error:
        own = name.partition(":")[0].split(".")[0] == (error.name or "").split(".")[0]
        remedy = (
            "Is it in the code folder, and not ignored by git?" if own else "List its package in `packages`"
        )
        raise TitheError(f"{name} cannot be imported: {error}. {remedy}") from None
    if not callable(found):
        raise TitheError(f"{name} is a {type(found).__name__}, which cannot be called")
    return found


def explain(error: BaseException) -> str:
    """One line that says what happened and, unless Tithe raised it, the traceback under it, both masked."""
    if isinstance(error, TitheError):
        return mask(str(error))
    kind, message = type(error).__name__, mask(str(error)).strip().partition("\n")[0][:500]
    exhausted = isinstance(error, MemoryError) or kind == "OutOfMemoryError" or "allocate memory" in message
    headline = f"{'out of memory: ' if exhausted else ''}{kind}: {message}"
    return f"{headline}\n{mask(''.join(traceback.format_exception(error)))[-MAX_TRACEBACK_CHARACTERS:]}"
