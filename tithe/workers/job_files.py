"""What jobs keep in a study's files: checkpoints, and the winner's export."""

import io
import pickle
from typing import Any

import cloudpickle
import torch

from tithe.records.jobs import CHECKPOINTS, Job
from tithe.store.files import Files
from tithe.store.names import stored_name
from tithe.workers.errors import StorageError


class JobFiles:
    """Reads and writes a study's files, and raises StorageError where that fails."""

    def __init__(self, files: Files, weights_only: bool) -> None:
        self._files = files
        self._weights_only = weights_only

    def has_checkpoints(self) -> bool:
        """Return whether any job of the study has trained."""
        return any(name.endswith(".pt") for name in self._files.names(CHECKPOINTS))

    def latest_checkpoint(self, job: Job) -> dict[str, Any] | None:
        """Return the checkpoint that takes the job furthest, if there is one."""
        # The job may have ended before, with nobody left to record it.
        for name in filter(None, (job.save_to, job.progress, job.load_from)):
            try:
                content = self._files.read(name)
            except OSError as error:
                raise StorageError(f"{name} cannot be read from the study's storage: {error}") from None
            if content:
                file = io.BytesIO(content)
                return dict(torch.load(file, map_location="cpu", weights_only=self._weights_only))
        return None

    def save_checkpoint(self, name: str, state: dict[str, Any]) -> None:
        """Write a trial's state."""
        # A user's state may hold a class that a notebook defined.
        torch.save(state, file := io.BytesIO(), pickle if self._weights_only else cloudpickle)
        self._write(name, file.getvalue())

    def replace_folder(self, name: str, files: dict[str, bytes]) -> None:
        """Put these files, by relative path, in the place of a stored folder's."""
        self._files.delete_folder(name)
        for path, content in files.items():
            self._write(f"{name}/{stored_name(path)}", content)

    def _write(self, name: str, content: bytes) -> None:
        try:
            self._files.write(name, content)
        except OSError as error:
            raise StorageError(
                f"{name} cannot be written to the study's storage: {error.strerror or error}"
            ) from None
