"""In a worker, the Python objects that came with the study's spec, as this module's attributes."""

import json
import pickle
import sys
from functools import cache
from pathlib import Path
from typing import Any

from tithe.errors import TitheError

OBJECTS, ORIGIN = "objects.pickle", "origin.json"
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"

_folder: Path | None = None


def take_from(folder: Path) -> None:
    """Use the objects that were unpacked there."""
    global _folder
    origin = json.loads((folder / ORIGIN).read_text())
    if origin["python"] != PYTHON:
        raise TitheError(
            f"the spec's functions were sent from Python {origin['python']}, and workers run {PYTHON}. "
            "Use the same version, or name them as module:function"
        )
    sys.path += [each for each in origin["path"] if each not in sys.path]
    _folder = folder


def table_file(source: str) -> str | None:
    """The file that holds a source, if it came as a DataFrame."""
    module, _, name = source.partition(":")
    path = _folder / f"{name}.parquet" if _folder and module == __name__ else None
    return str(path) if path and path.exists() else None


def given(value: Any) -> Any:
    """Stand in for a data function, where the spec held the Datasets themselves."""
    return value


@cache
def _objects(folder: Path) -> dict[str, Any]:
    with (folder / OBJECTS).open("rb") as file:
        return dict(pickle.load(file))


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    if _folder is None or name not in _objects(_folder):
        raise TitheError(f"{name} was a Python object in the study's spec, and only its workers have it")
    return _objects(_folder)[name]
