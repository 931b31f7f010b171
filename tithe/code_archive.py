"""The ZIP in which a code folder travels: packed by the client, and checked by the controller."""

import io
import os
import stat
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from tithe.errors import TitheError

MOST_CODE_BYTES = 50 * 2**20
MOST_CODE_FILES = 10_000
LIMITS = f"{MOST_CODE_BYTES // 2**20} MiB and {MOST_CODE_FILES} files"

Rules = list[tuple[Path, GitIgnoreSpec]]


def pack(folder: Path, left_out: Collection[Path] = ()) -> bytes:
    """The same files give the same bytes."""
    sizes: dict[Path, int] = {}
    total, content = 0, io.BytesIO()
    try:
        for path in _walk(folder, folder, _inherited_rules(folder), left_out):
            sizes[path] = path.stat().st_size
            total += sizes[path]
            if total > MOST_CODE_BYTES or len(sizes) > MOST_CODE_FILES:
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


def check(content: bytes) -> None:
    """Refuse whatever could unpack outside its folder, or to more than the limit."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            if len(members) > MOST_CODE_FILES or sum(each.file_size for each in members) > MOST_CODE_BYTES:
                raise TitheError(f"unpacks to more than {LIMITS}")
            for member in members:
                path = PurePosixPath(member.filename.replace("\\", "/"))
                if path.is_absolute() or ".." in path.parts or stat.S_ISLNK(member.external_attr >> 16):
                    raise TitheError(f"holds {member.filename!r}, which is a link or lies outside the folder")
            if damaged := archive.testzip():
                raise TitheError(f"holds {damaged!r}, which is damaged")
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError) as error:
        raise TitheError(f"is not a readable ZIP: {error}") from None


def _walk(top: Path, folder: Path, rules: Rules, left_out: Collection[Path]) -> Iterator[Path]:
    rules = rules + _rules_in(folder)
    for path in sorted(folder.iterdir()):
        if (
            path.name.startswith(".")
            or path.name == "__pycache__"
            or path in left_out
            or _ignored(path, rules)
        ):
            continue
        if path.is_file() and path.resolve().is_relative_to(top.resolve()):
            yield path
        elif path.is_dir() and not path.is_symlink() and not os.path.lexists(path / "pyvenv.cfg"):
            yield from _walk(top, path, rules, left_out)


def _rules_in(folder: Path) -> Rules:
    path = folder / ".gitignore"
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.is_file() else []
    return [(folder, GitIgnoreSpec.from_lines(lines))] if lines else []


def _inherited_rules(folder: Path) -> Rules:
    """Those of the repository above, less any file of rules that ignores the whole folder."""
    above = [folder, *folder.parents]
    depth = next((depth for depth, each in enumerate(above) if (each / ".git").exists()), 0)
    return [rule for each in above[depth:0:-1] for rule in _rules_in(each) if not _ignored(folder, [rule])]


def _ignored(path: Path, rules: Rules) -> bool:
    for folder, patterns in reversed(rules):
        name = path.relative_to(folder).as_posix() + ("/" if path.is_dir() else "")
        if (verdict := patterns.check_file(name).include) is not None:
            return verdict
    return False
