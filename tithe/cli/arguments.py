"""What the commands of several files take."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Annotated

import typer

from tithe.client import Client

AsJson = Annotated[bool, typer.Option("--json", help="Put one JSON document on stdout.")]
Reader = Callable[[], AbstractContextManager[Client]]  # gives a command its client
