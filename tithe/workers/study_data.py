"""A study's code and data, made ready on this machine. Free of torch unless the user's code needs it."""

import hashlib
import os
from pathlib import Path
from typing import Any

from filelock import FileLock
from pyarrow.fs import copy_files

from tithe import shipped
from tithe.code_archive import unpacked
from tithe.data.dataset import Splits
from tithe.data.loading import DataPlan, prepare_splits, rules_of
from tithe.data.sources import Source
from tithe.errors import TitheError
from tithe.files import replacing
from tithe.settings import Home
from tithe.spec import StudySpec
from tithe.spec.objectives import usual_task
from tithe.store.files import CODE, OBJECTS, Files, files_under, s3
from tithe.user_code import enter_folder
from tithe.workers.streamed_data import streamed_sources


def enter_code(spec: StudySpec, home: Home, files: Files) -> None:
    """Enter the study's code folder, or this node's copy of its upload, and find its Python objects."""
    if spec.code:
        if not Path(spec.code).is_dir():
            raise TitheError(f"code: {spec.code} is no folder on this node; `tithe submit` uploads code")
        enter_folder(Path(spec.code))
    elif archive := files.read(CODE):
        enter_folder(unpacked(archive, home.cache / "code"))
    if archive := files.read(OBJECTS):
        shipped.take_from(unpacked(archive, home.cache / "objects"))


def load_splits(spec: StudySpec, home: Home, study_id: str, fingerprint: str | None = None) -> Splits:
    """The study's splits. If it has begun, `fingerprint` is its data's, and names the rules to read it by."""
    assert spec.data
    data = spec.data
    streamed = streamed_sources(data, home, fingerprint)
    local = {name: name if name in streamed else _local(name, home) for name in data.sources}
    lists: dict[str, Any] = {
        key: tuple(getattr(data, key)) for key in ("categorical", "numeric", "ignore", "columns")
    }
    source = Source(
        local[data.source],
        Path(data.root) if data.root else home.downloads,
        **data.model_dump(
            include={"label", "resize", "group", "time", "decimal", "day_first", "task", "text", "tokenizer"}
        ),
        **lists,
        rules=rules_of(fingerprint),
        project=spec.code or "",
    )
    validation = local[data.validation] if isinstance(data.validation, str) else data.validation
    # Uploaded code has no folder of its own. It is unpacked into one that is named by its content.
    version = f"{data.version} in {Path.cwd().name}" if data.version else study_id
    plan = DataPlan(
        source,
        validation,
        data.test and local[data.test],
        data.normalise,
        version,
        usual_task(spec.objective, spec.direction),
        streamed,
    )
    return prepare_splits(plan, spec.seed, home.cache)


def _local(name: str, home: Home) -> str:
    return _fetched(name, home.downloads) if name.startswith("s3://") else shipped.table_file(name) or name


def _fetched(url: str, downloads: Path) -> str:
    """A local mirror of an object or a prefix. Only what has changed is copied."""
    remote = url.removeprefix("s3://").rstrip("/")
    mirror = downloads / f"s3-{hashlib.sha256(remote.encode()).hexdigest()[:16]}"
    mirror.mkdir(parents=True, exist_ok=True)
    with FileLock(mirror.with_suffix(".lock")):
        itself = s3().get_file_info(remote)
        objects = [itself] if itself.is_file else files_under(s3(), remote)
        if not objects:
            raise TitheError(f"data: there is nothing at {url}")
        top = mirror / Path(remote).name
        inside = (each for each in objects if ".." not in Path(each.path).parts)
        copies = {top / Path(each.path).relative_to(remote): each for each in inside}
        for path in mirror.rglob("*"):
            if path.is_file() and (path not in copies or not _is_copy(path, copies[path])):
                path.unlink()
        for path, each in copies.items():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as scratch:
                    copy_files(each.path, str(scratch), s3(), chunk_size=2**23)
                    os.utime(scratch, ns=(each.mtime_ns, each.mtime_ns))
    return str(top)


def _is_copy(path: Path, remote: Any) -> bool:
    return (path.stat().st_size, path.stat().st_mtime_ns) == (remote.size, remote.mtime_ns)
