"""Where a study's checkpoints, code, log and model are kept: a folder, or an S3 bucket.

pyarrow is imported on use, since most commands need none of it.
"""

import os
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

from tithe.errors import TitheError
from tithe.files import replacing

MODEL, LOG = "model", "log"
STAGED = "staged"  # a new model, until the store records it
CODE, OBJECTS = "code.zip", "objects.zip"
STORAGE_MARKER = "shared"  # the controller writes it, so a node that cannot see it has other storage


class Files:
    """The files in a folder or at an s3:// address. Each is whole or absent, and failures are OSErrors."""

    def __init__(self, root: Path | str) -> None:
        from pyarrow.fs import LocalFileSystem

        self._local = not str(root).startswith("s3://")
        self._system = LocalFileSystem() if self._local else s3()
        self._root = str(root).removeprefix("s3://")

    def create(self) -> None:
        """Make the root. Writing never does, so a straggler cannot bring a deleted study back."""
        if self._local:
            self._system.create_dir(self._root)

    def write(self, name: str, content: bytes) -> None:
        """Write or replace a file. An upload is atomic as it is."""
        path = Path(self._root, name)
        if self._local and "/" in name:
            path.parent.mkdir(exist_ok=True)
        with (
            replacing(path) if self._local else nullcontext(path) as target,
            self._system.open_output_stream(str(target), compression=None) as stream,
        ):
            stream.write(content)

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if there is no such file."""
        with suppress(FileNotFoundError), self._system.open_input_file(self._path(name)) as file:
            return bytes(file.read())
        return None

    def names(self, folder: str) -> list[str]:
        """List a folder's files, sorted and with the folder in front."""
        return sorted(f"{folder}/{each.base_name}" for each in files_under(self._system, self._path(folder)))

    def delete(self, name: str) -> None:
        """Delete a file, if it exists."""
        with suppress(FileNotFoundError):
            self._system.delete_file(self._path(name))

    def delete_folder(self, folder: str = "") -> None:
        """Delete a folder, or by default all. A local one may stay if a straggler is writing to it."""
        with suppress(OSError if self._local else FileNotFoundError):
            self._system.delete_dir(self._path(folder))

    def replace_folder(self, source: str, target: str) -> None:
        """Give `target` the files of `source`, and never a mixture. `source` is left whole, or is gone."""
        self.delete_folder(target)
        if self._local:
            self._system.move(self._path(source), self._path(target))
        else:  # a bucket cannot rename
            for name in self.names(source):
                self._system.copy_file(self._path(name), self._path(target + name.removeprefix(source)))

    def _path(self, name: str) -> str:
        return str(Path(self._root, name))


def study_files(storage: str, study_id: str) -> Files:
    """One study's files."""
    return Files(f"{storage}/{study_id}")


def shared_files(storage: str, study_id: str) -> Files:
    """The study's files, on a node that must see the same ones as the controller."""
    files = study_files(storage, study_id)
    if files.read(STORAGE_MARKER) is None:
        raise TitheError(
            f"this node cannot see the study's files in {storage}. "
            "TITHE_STORAGE must be a volume that every node mounts, or an s3:// address"
        )
    return files


@cache
def s3() -> Any:
    """The S3 file system. Credentials come from where the AWS libraries look."""
    from pyarrow.fs import S3FileSystem

    return S3FileSystem(
        endpoint_override=os.environ.get("AWS_ENDPOINT_URL"), region=os.environ.get("AWS_REGION")
    )


def files_under(system: Any, folder: str) -> list[Any]:
    """The `FileInfo` of every file below a folder of a pyarrow file system."""
    from pyarrow.fs import FileSelector

    found = system.get_file_info(FileSelector(folder, allow_not_found=True, recursive=True))
    return [each for each in found if each.is_file]
