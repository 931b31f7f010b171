"""Finding the user's functions, and reporting what they raise."""

import inspect
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable
from importlib import machinery
from pathlib import Path
from types import ModuleType
from typing import Any

from tithe.errors import TitheError
from tithe.masking import mask

MAX_TRACEBACK_CHARACTERS = 4000


class _ProjectFinder(machinery.FileFinder):
    """Finds a project's modules, but never gives a library the project's `profile.py` for the real one."""

    def find_spec(self, name: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        found = super().find_spec(name, target)
        if not found or "." in name or self._project_is_importing():
            return found
        elsewhere = [each for each in sys.path if os.path.realpath(each) != os.path.realpath(self.path)]
        installed = machinery.PathFinder.find_spec(name, elsewhere)
        return None if installed and installed.origin else found

    def _project_is_importing(self) -> bool:
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(2)))
        importer = next((file for file in files if "importlib" not in file and file != pkgutil.__file__), "")
        return importer == __file__ or (importer.startswith(f"{self.path}/") and "-packages/" not in importer)


def enter_folder(folder: Path) -> None:
    """Make a project's folder the working folder, and its modules importable."""
    os.chdir(folder)
    del sys.argv[1:]  # a script may parse them when it is imported
    sys.path.insert(0, str(folder))
    sys.path_importer_cache[str(folder)] = _ProjectFinder(
        str(folder),
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )


def find_function(name: str) -> Callable[..., Any]:
    """Import the function that `name`, a module:function, stands for."""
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


def takes_config(source: Callable[..., Any]) -> bool:
    """Return whether a data function is to be given the configuration."""
    first = next(iter(inspect.signature(source).parameters.values()), None)
    if not first or first.kind >= first.VAR_POSITIONAL:
        return False
    return first.default is first.empty or first.name == "config"


def explain(error: BaseException) -> str:
    """Say what happened in one line and, unless Tithe raised it, give the traceback; both masked."""
    if isinstance(error, TitheError):
        return mask(str(error))
    kind, message = type(error).__name__, mask(str(error)).strip().partition("\n")[0][:500]
    exhausted = isinstance(error, MemoryError) or kind == "OutOfMemoryError" or "allocate memory" in message
    headline = f"{'out of memory: ' if exhausted else ''}{kind}: {message}"
    if isinstance(error, ModuleNotFoundError):
        headline += ". Install its package, or list it in `packages`"
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    if isinstance(error, SystemExit) and any(each.f_globals.get("__name__") == "argparse" for each in frames):
        headline += ". Your code gets no command line, so give argparse's arguments defaults"
    return f"{headline}\n{mask(''.join(traceback.format_exception(error)))[-MAX_TRACEBACK_CHARACTERS:]}"
