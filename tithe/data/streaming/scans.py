"""Finding a source's scan on this node or in the storage that all nodes share, or else making it."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from tithe.data.cache import Cached, digest
from tithe.data.dataset import Indices
from tithe.data.readers.files import name_within
from tithe.data.sources import Source
from tithe.data.streaming.index import FACTS, INDEX, SAMPLE, Index
from tithe.data.streaming.rows import MARK, StreamedRows
from tithe.data.streaming.scan import scan
from tithe.data.streaming.shards import Shards, in_parallel
from tithe.seeding import derive_seed

SCAN_VERSION = 1
PART_BYTES, TRANSFERS = 2**23, 8
KEPT_SHARE = 0.25  # of the free disk


class Storage(Protocol):
    """Files that every node can reach."""

    def read(self, name: str) -> bytes | None:
        """Return a file's content, if there is such a file."""

    def write(self, name: str, content: bytes) -> None:
        """Write a file, which appears whole or not at all."""


def load_streamed(
    source: Source,
    *,
    shards: Shards,
    cache: Path,
    storage: Storage | None,
    fingerprint: str | None,
    kept_bytes: float | None,
) -> Cached:
    """Return a source whose inputs are read as they are needed.

    A study that has begun gives its `fingerprint`, and keeps to the shards that it began with. `kept_bytes`
    is how much of the decoded rows the node may keep.
    """
    reading = replace(source, root=Path(), project="", without=())  # the same on every node
    home = cache / f"streamed-{digest(replace(reading, task='auto'))}"
    pointer = digest([SCAN_VERSION, reading, shards.stamps])
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(home.with_suffix(".lock")):
        known = fingerprint or _pointed_to(home, storage, pointer)
        if not known or not (folder := home / known).exists():
            shutil.rmtree(home, ignore_errors=True)  # whoever has an older one mapped keeps their copy
            (scratch := home / "scratch").mkdir(parents=True)
            if not (known and storage and _download(storage, known, scratch)):
                if not shards.parquet_bytes:
                    raise shards.changed(".")
                scan(source, shards, scratch)
                known = _fingerprint(scratch)
            folder = scratch.rename(home / known)
        if not fingerprint:
            (home / pointer).write_text(folder.name)
            if storage:
                _upload(storage, folder)
                storage.write(pointer, folder.name.encode())
        return _opened(shards, folder, kept_bytes)


def _pointed_to(home: Path, storage: Storage | None, pointer: str) -> str:
    """The fingerprint of an earlier scan of the same files, if any."""
    if (home / pointer).exists():
        return (home / pointer).read_text()
    return ((storage and storage.read(pointer)) or b"").decode()


def _fingerprint(folder: Path) -> str:
    content = hashlib.sha256((folder / INDEX).read_bytes())
    with np.load(folder / FACTS) as facts:
        for key in sorted(facts):
            content.update(facts[key].data)
    return MARK + content.hexdigest()[:16]


def _parts(sizes: dict[str, int]) -> list[tuple[str, int]]:
    return [(name, offset) for name, size in sizes.items() for offset in range(0, size or 1, PART_BYTES)]


def _upload(storage: Storage, folder: Path) -> None:
    """The sizes are written last, so a copy that was cut short is never taken for whole."""

    def send(part: tuple[str, int]) -> None:
        with (folder / part[0]).open("rb") as file:
            file.seek(part[1])
            storage.write(f"{folder.name}/{part[0]}.{part[1]}", file.read(PART_BYTES))

    if storage.read(f"{folder.name}/sizes") is None:
        sizes = {name: (folder / name).stat().st_size for name in (INDEX, FACTS, SAMPLE)}
        list(in_parallel(send, _parts(sizes), TRANSFERS))
        storage.write(f"{folder.name}/sizes", json.dumps(sizes).encode())


def _download(storage: Storage, fingerprint: str, folder: Path) -> bool:
    """Whether the storage had all of the scan."""

    def fetch(part: tuple[str, int]) -> int:
        with (folder / part[0]).open("r+b") as file:
            file.seek(part[1])
            return file.write(storage.read(f"{fingerprint}/{part[0]}.{part[1]}") or b"")

    sizes = json.loads(storage.read(f"{fingerprint}/sizes") or "{}")
    for name in sizes:
        (folder / name).touch()
    return bool(sizes) and sum(in_parallel(fetch, _parts(sizes), TRANSFERS)) == sum(sizes.values())


def _opened(shards: Shards, folder: Path, kept_bytes: float | None) -> Cached:
    index = Index.from_json((folder / INDEX).read_text())
    for shard, size in index.sizes.items():
        if shards.stamps.get(shard, [None])[0] != size:
            raise shards.changed(shard)
    with np.load(folder / FACTS) as file:
        facts = dict(file)
    labels, sampled, groups = facts.pop("labels"), facts.pop("sampled"), [each.group for each in index.pieces]
    top = Source(str(shards.top), Path())
    files = np.array([derive_seed(name_within(top, shards.top / each.shard)) for each in groups], np.uint64)
    if kept_bytes is None:
        own = sum(512 * path.stat().st_blocks for path in folder.iterdir())
        kept_bytes = KEPT_SHARE * (shutil.disk_usage(folder).free + own)
    inputs = StreamedRows(
        index.layout,
        index.starts,
        partial(_decode, shards, index, facts["inputs"]),
        shards.readers(groups, len(index.layout.columns)),
        (folder / SAMPLE, sampled),
        facts["inputs"],
        kept_bytes,
    )
    facts["files"] = np.repeat(files, np.diff(index.starts))
    return Cached(
        index.layout,
        cast("NDArray[Any]", inputs),
        labels,
        facts,
        index.parts,
        folder.name,
        index.notes,
        partial(index.origins, shards),
    )


def _decode(
    shards: Shards, index: Index, hashes: NDArray[np.uint64], piece: int, rows: Indices
) -> Iterator[NDArray[Any]]:
    """Yield the inputs of a piece's sorted rows, a block at a time, if they are those that the scan saw."""
    for each in index.blocks(shards, piece):
        wanted, rows = np.split(rows, [np.searchsorted(rows, each.rows.stop)])
        if len(wanted):
            if (each.hashes(wanted) != hashes[wanted]).any():
                break
            yield each.inputs(wanted)
        if not len(rows):
            return
    raise shards.changed(index.pieces[piece].group.shard)
