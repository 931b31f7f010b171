"""Writing local files and folders so that they appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path to write to. Readers see the old file or the whole new one, even after a crash."""
    scratch = path.with_name(f".{secrets.token_hex(4)}-{path.name}")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Give a scratch folder to write to. Its files reach `folder`, new or empty, once all are written."""
    existed = folder.exists()  # then it stays, since it may be a mount point or the working folder
    scratch = (folder if existed else folder.parent) / f".tithe-{secrets.token_hex(4)}"
    scratch.mkdir(parents=True)
    try:
        yield scratch
        for path in list(scratch.iterdir()) if existed else [scratch]:
            path.rename(folder / path.relative_to(scratch))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
