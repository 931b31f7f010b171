"""What a checkpoint of the user's own loop holds."""

import copy
import tempfile
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tithe.errors import TitheError
from tithe.records.measurements import Measurement

OWN_FILE = "tithe.file."  # before the name of a registered object that is exported as a file of that name
LIGHTNING_CHECKPOINT = "model.ckpt"


class LoopState:
    """The registered objects, the files in the trial's folder, and all that was reported."""

    def __init__(self) -> None:
        self.measurements: list[Measurement] = []
        self.facts: dict[str, Any] = {}
        self.continuable = False  # whether the loop both takes its epochs from the trial and registers state
        self.ended_at: float = 0  # the budget, in epochs, that a finished call is the answer to
        self._objects: dict[str, Any] = {}
        self._saved: dict[str, Any] = {}
        self._files: dict[str, bytes] = {}

    def register(self, name: str, value: Any) -> None:
        """Save this object from now on, and restore it if the checkpoint has its state."""
        if not (hasattr(value, "load_state_dict") or isinstance(value, _PLAIN)):
            raise TitheError(
                f"trial.checkpoint cannot restore {name}, a {type(value).__name__}. It takes objects with "
                "state_dict and load_state_dict, random generators, and lists and dicts: put it in a dict"
            )
        self._objects[name] = value
        if name in self._saved:
            _restore(value, self._saved.pop(name))

    def freeze(self) -> None:
        """Keep the objects' states as they are now, whatever happens to the objects."""
        self._saved, self._objects = copy.deepcopy(self.objects), {}

    @property
    def objects(self) -> dict[str, Any]:
        """The registered objects' states, by name."""
        return self._saved | {name: _state(value) for name, value in self._objects.items()}

    @cached_property
    def folder(self) -> Path:
        """A folder with the checkpoint's files. It is deleted with this object."""
        self._scratch = tempfile.TemporaryDirectory(prefix="tithe-trial-", ignore_cleanup_errors=True)
        for name, content in self._files.items():
            (path := Path(self._scratch.name, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return Path(self._scratch.name)

    @property
    def files(self) -> dict[str, bytes]:
        """What is in the folder, by relative path."""
        if "folder" not in vars(self):
            return self._files
        paths = (path for path in sorted(self.folder.rglob("*")) if path.is_file())
        return {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in paths}

    def state_dict(self) -> dict[str, Any]:
        """Return all of it."""
        kept = {"facts": self.facts, "continuable": self.continuable, "ended_at": self.ended_at}
        measurements = list(map(asdict, self.measurements))
        return kept | {"objects": self.objects, "files": self.files, "measurements": measurements}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take a checkpoint's, before any object is registered."""
        self.facts, self.continuable, self.ended_at = state["facts"], state["continuable"], state["ended_at"]
        self._saved, self._files = dict(state["objects"]), state["files"]
        self.measurements = [Measurement(**each) for each in state["measurements"]]


_PLAIN = (dict, list, torch.Generator, np.random.Generator)


def _state(value: Any) -> Any:
    if isinstance(value, torch.Generator):
        return value.get_state()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    return value.state_dict() if hasattr(value, "load_state_dict") else value


def _restore(value: Any, state: Any) -> None:
    if hasattr(value, "load_state_dict"):
        value.load_state_dict(state)
    elif isinstance(value, torch.Generator):
        value.set_state(state)
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif isinstance(value, list):
        value[:] = state
    else:
        value.clear()
        value.update(state)
