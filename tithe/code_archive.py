"""The ZIP in which code travels: the client packs it, the controller checks it, workers unpack it."""

import fcntl
import hashlib
import io
import os
import shutil
import stat
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock

from tithe.errors import TitheError
from tithe.files import filling
from tithe.git_ignore import Rules, inherited_rules, not_ignored, rules_in

MAX_CODE_BYTES = 50 * 2**20
MAX_CODE_FILES = 10_000
MAX_OBJECT_BYTES = 512 * 2**20  # of a spec's Python objects, which travel in a ZIP of their own
KEPT_FOLDERS = 8  # unpacked on a node, beside those in use
LIMITS = f"{MAX_CODE_BYTES // 2**20} MiB and {MAX_CODE_FILES} files"


def pack(folder: Path, left_out: Collection[Path] = ()) -> bytes:
    """Zip a code folder. The same files give the same bytes."""
    sizes: dict[Path, int] = {}
    folder, total, content = folder.resolve(), 0, io.BytesIO()
    try:
        for path in _files(folder, left_out):
            sizes[path] = path.stat().st_size
            total += sizes[path]
            if total > MAX_CODE_BYTES or len(sizes) > MAX_CODE_FILES:
                raise TitheError(
                    f"code: {folder} is past the limit of {LIMITS}. "
                    "List what trials do not need in .gitignore; "
                    f"the largest file so far is {max(sizes, key=sizes.__getitem__)}"
                )
        with zipfile.ZipFile(content, "w") as archive:
            for path in sizes:
                name = zipfile.ZipInfo(path.relative_to(folder).as_posix())
                archive.writestr(name, path.read_bytes(), zipfile.ZIP_DEFLATED)
    except OSError as error:
        raise TitheError(f"code: {error.filename} cannot be read: {error.strerror}") from None
    return content.getvalue()


def check(content: bytes, limit: int = MAX_CODE_BYTES) -> None:
    """Refuse whatever could unpack outside its folder, or to more than the limit."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            if len(members) > MAX_CODE_FILES or sum(each.file_size for each in members) > limit:
                raise TitheError(f"unpacks to more than {limit >> 20} MiB and {MAX_CODE_FILES} files")
            for member in members:
                path = PurePosixPath(member.filename.replace("\\", "/"))
                if path.is_absolute() or ".." in path.parts or stat.S_ISLNK(member.external_attr >> 16):
                    raise TitheError(f"holds {member.filename!r}, which is a link or lies outside the folder")
            if damaged := archive.testzip():
                raise TitheError(f"holds {damaged!r}, which is damaged")
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError) as error:
        raise TitheError(f"is not a readable ZIP: {error}") from None


def unpacked(content: bytes, parent: Path) -> Path:
    """Unpack an archive into a folder named by its content, which stays for as long as this process lives."""
    folder = parent / hashlib.sha256(content).hexdigest()[:32]
    parent.mkdir(parents=True, exist_ok=True)
    with FileLock(parent.with_suffix(".lock")):
        if not folder.exists():
            check(content, MAX_OBJECT_BYTES)
            with filling(folder) as scratch, zipfile.ZipFile(io.BytesIO(content)) as archive:
                archive.extractall(scratch)
        os.utime(folder)
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)
        for old in sorted(parent.iterdir(), key=os.path.getmtime)[:-KEPT_FOLDERS]:
            _delete_unless_in_use(old)
    return folder


def _delete_unless_in_use(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder.rename(folder.with_suffix(".old")))  # half a folder is never taken for whole
    os.close(descriptor)


def _files(folder: Path, left_out: Collection[Path]) -> Iterator[Path]:
    """A link counts only if it leads to a file that is packed itself."""
    plain, links = set(), []
    for path in _walk(folder, inherited_rules(folder), {os.path.realpath(each) for each in left_out}):
        if path.is_symlink():
            links.append(path)
        else:
            plain.add(path)
            yield path
    yield from (link for link in links if link.resolve() in plain)


def _walk(folder: Path, rules: Rules, left_out: Collection[str]) -> Iterator[Path]:
    rules = rules + rules_in(folder)
    visible = [
        path for path in folder.iterdir() if not path.name.startswith(".") and str(path) not in left_out
    ]
    for path in sorted(not_ignored(folder, visible, rules)):
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not _is_generated(path):
            yield from _walk(path, rules, left_out)


def _is_generated(folder: Path) -> bool:
    """Whether it is bytecode, a virtual environment or a home of Tithe's, such as another shell's."""
    marks = (["pyvenv.cfg"], ["locks", "tithe.db"], ["locks", "token"])
    return folder.name == "__pycache__" or any(
        all(os.path.lexists(folder / name) for name in names) for names in marks
    )
