"""Where the CLI's words go. Markup is off, so users' text is never read as styling."""

import json
from typing import Any

from pydantic_core import to_jsonable_python
from rich.console import Console, RenderableType

stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)


def emit(document: Any, view: RenderableType, as_json: bool) -> None:
    """A command's one answer. Plain strings are not wrapped, so that paths and ids can be copied."""
    if as_json:
        print(json.dumps(to_jsonable_python(document), indent=2))
    else:
        stdout.print(view, soft_wrap=isinstance(view, str))


def say(message: str) -> None:
    """Print a message on stderr."""
    stderr.print(message, soft_wrap=True)
