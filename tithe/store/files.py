"""Where a study's checkpoints, code, log and model are kept: a folder, or an S3 bucket."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from tithe.errors import TitheError
from tithe.files import replacing

MODEL, LOG = "model", "log"
STAGED = "staged"  # a new model, until the store records it
CODE = "code.zip"
STORAGE_MARKER = "shared"  # the controller writes it, so a node that cannot see it has other storage


class Files(Protocol):
    """One study's. A file appears whole or not at all, and failures are OSErrors."""

    def create(self) -> None: ...

    def write(self, name: str, content: bytes) -> None: ...

    def read(self, name: str) -> bytes | None: ...

    def names(self, folder: str) -> list[str]:
        """Sorted, and with the folder in front."""

    def delete(self, name: str) -> None: ...

    def delete_folder(self, folder: str = "") -> None: ...

    def replace_folder(self, source: str, target: str) -> None:
        """`target` never holds files of both. `source` is left whole, or is gone."""


def shared_files(storage: str, study_id: str) -> Files:
    """The study's files, on a node that must see the same ones as the controller."""
    files = study_files(storage, study_id)
    if files.read(STORAGE_MARKER) is None:
        raise TitheError(
            f"this node cannot see the study's files in {storage}. "
            "TITHE_STORAGE must be a volume that every node mounts, or an s3:// address"
        )
    return files


def study_files(storage: str, study_id: str) -> Files:
    if storage.startswith("s3://"):
        return BucketFiles(f"{storage.removeprefix('s3://').rstrip('/')}/{study_id}")
    return FolderFiles(Path(storage, study_id))


@dataclass(frozen=True)
class FolderFiles:
    root: Path

    def create(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)

    def write(self, name: str, content: bytes) -> None:
        if "/" in name:  # never the root, so a straggler cannot bring a deleted study back
            (self.root / name).parent.mkdir(exist_ok=True)
        with replacing(self.root / name) as scratch:
            scratch.write_bytes(content)

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self.root / name).read_bytes()
        return None

    def names(self, folder: str) -> list[str]:
        return sorted(f"{folder}/{path.name}" for path in (self.root / folder).glob("*"))

    def delete(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)

    def delete_folder(self, folder: str = "") -> None:
        shutil.rmtree(self.root / folder, ignore_errors=True)

    def replace_folder(self, source: str, target: str) -> None:
        old = f".old-{target}"
        self.delete_folder(old)
        with suppress(FileNotFoundError):
            (self.root / target).rename(self.root / old)
        (self.root / source).rename(self.root / target)
        self.delete_folder(old)


@cache
def s3() -> Any:
    """Credentials come from where the AWS libraries look."""
    from pyarrow.fs import S3FileSystem

    return S3FileSystem(
        endpoint_override=os.environ.get("AWS_ENDPOINT_URL"), region=os.environ.get("AWS_REGION")
    )


def s3_objects(prefix: str) -> list[Any]:
    from pyarrow.fs import FileSelector

    found = s3().get_file_info(FileSelector(prefix, allow_not_found=True, recursive=True))
    return [each for each in found if each.is_file]


@dataclass(frozen=True)
class BucketFiles:
    root: str

    def create(self) -> None:
        """A bucket has no folders to make."""

    def write(self, name: str, content: bytes) -> None:
        with s3().open_output_stream(f"{self.root}/{name}", compression=None) as stream:
            stream.write(content)

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError), s3().open_input_file(f"{self.root}/{name}") as file:
            return bytes(file.read())
        return None

    def names(self, folder: str) -> list[str]:
        return sorted(f"{folder}/{each.base_name}" for each in s3_objects(f"{self.root}/{folder}"))

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            s3().delete_file(f"{self.root}/{name}")

    def delete_folder(self, folder: str = "") -> None:
        with suppress(FileNotFoundError):
            s3().delete_dir(f"{self.root}/{folder}".rstrip("/"))

    def replace_folder(self, source: str, target: str) -> None:
        self.delete_folder(target)
        for name in self.names(source):
            s3().copy_file(f"{self.root}/{name}", f"{self.root}/{target}{name.removeprefix(source)}")
