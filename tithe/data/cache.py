"""Data decoded once per machine and memory-mapped, so all its workers share one copy."""

import hashlib
import json
import logging
import shutil
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from tithe.data.dataset import Indices, Origins, Rules
from tithe.data.duplicates import row_hashes
from tithe.data.sources import Decoded, Layout, Source
from tithe.data.task_names import Task
from tithe.data.tensor_targets import stacked
from tithe.errors import TitheError
from tithe.files import replacing
from tithe.seeding import derive_seed

logger = logging.getLogger(__name__)

LAYOUT_VERSION = 5


@dataclass(frozen=True)
class Cached:
    """A decoded source, as the cache holds it."""

    layout: Layout
    inputs: NDArray[Any]
    labels: NDArray[Any]  # as the source has them
    # For each row: hashes of its `inputs` and `files`, and any `numbers`, `groups` and `times`.
    facts: dict[str, NDArray[Any]]
    parts: dict[str, range]
    fingerprint: str
    notes: list[str]
    origins: Origins


def load_cached(source: Source, cache: Path, version: str = "") -> Cached:
    """Return a source from the cache, decoding it first if it is new or its files or `version` changed."""
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / digest(replace(source, task="auto"))
    with FileLock(folder.with_suffix(".lock")):
        try:
            files = source.reader.locate(source)
            stats = ((str(path), path.stat()) for path in files)
            stamps = [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]
        except OSError as error:
            raise TitheError(
                f"data.{source.role}: {error.filename} cannot be read: {error.strerror}"
            ) from None
        index = folder / f"{digest([LAYOUT_VERSION, version, stamps])}.json"
        if not index.exists() or source.task not in json.loads(index.read_text())["tasks"]:
            logger.info("decoding %s", source.name)
            shutil.rmtree(folder, ignore_errors=True)  # whoever has it mapped keeps their copy
            folder.mkdir()
            _fill(source, source.reader.read(source, files), index)
        stored = json.loads(index.read_text())
        layout = Layout.from_json(stored["layout"])
        with np.load(folder / "rows.npz") as file:
            facts = dict(file)
        labels = facts.pop("labels")
        inputs = np.memmap(folder / "inputs.bin", layout.dtype, "r", shape=(len(labels), *layout.shape))
        origins = partial(_origins, *(np.load(folder / name, "r") for name in ("places.npy", "paths.npy")))
    parts = {name: range(*bounds) for name, bounds in stored["parts"].items()}
    return Cached(
        layout, np.asarray(inputs), labels, facts, parts, stored["fingerprint"], stored["notes"], origins
    )


def _origins(places: NDArray[Any], paths: NDArray[Any], rows: Indices) -> tuple[Indices, list[str]]:
    return places[0, rows], paths[places[1, rows]].tolist()


def _fill(source: Source, decoded: Decoded, index: Path) -> None:
    """The index is written last, so a copy that was cut short is never taken for whole."""
    layout, parts, rows, content = decoded.layout, {}, 0, hashlib.sha256()
    check_layout(source, layout)
    facts: dict[str, list[NDArray[Any]]] = defaultdict(list)
    places: list[NDArray[Any]] = []  # each row's number, above the number of its path
    paths: dict[str, int] = {}
    with replacing(index.with_name("inputs.bin")) as scratch, scratch.open("wb") as file:
        for name, chunks in decoded.parts.items():
            first = rows
            for chunk in chunks:
                assert chunk.inputs.shape == (len(chunk.labels), *layout.shape)
                block = np.ascontiguousarray(chunk.inputs, layout.dtype)
                file.write(block.data)
                content.update(block.data)
                files = np.resize(
                    np.array([derive_seed(each) for each in chunk.files], np.uint64), len(block)
                )
                found = {
                    "labels": chunk.labels,
                    "inputs": row_hashes(
                        block + 1 if layout.kind == "text" else block
                    ),  # padding must count for nothing
                    "files": files,
                    "numbers": chunk.numbers,
                }
                for key, values in (found | {"groups": chunk.groups, "times": chunk.times}).items():
                    if values is not None:
                        facts[key].append(np.asarray(values))
                numbers = rows - first + np.arange(len(block)) if chunk.places is None else chunk.places
                path_numbers = [paths.setdefault(each, len(paths)) for each in chunk.paths]
                places.append(np.stack(np.broadcast_arrays(numbers, path_numbers)))
                rows += len(block)
            if rows == first:
                raise TitheError(f"data.{source.role}: {source.name} has no {name} rows")
            parts[name] = [first, rows]
    joined: dict[str, Any] = {key: stacked(values) for key, values in facts.items()}
    with replacing(index.with_name("rows.npz")) as scratch:
        np.savez(scratch, **joined)
    for name, array in {"places.npy": np.hstack(places), "paths.npy": np.array(list(paths))}.items():
        with replacing(index.with_name(name)) as scratch:
            np.save(scratch, array)
    content.update(joined["labels"].tobytes() + repr(parts).encode())
    if source.rules != Rules.LEGACY:  # whatever else decides the splits, or what an input means
        for key in sorted(joined.keys() & {"files", "numbers", "groups", "times"}):
            content.update(joined[key].tobytes())
        content.update(repr(layout.columns).encode())
    layout = replace(layout, varies=decoded.varies())
    description: dict[str, Any] = {"layout": vars(layout), "parts": parts, "notes": list(decoded.notes)}
    # Only a table is read by its task. Workers ask for the one that `auto` turned out to be.
    description["tasks"] = [source.task, layout.task] if layout.task else ["auto", *get_args(Task)]
    with replacing(index) as scratch:
        scratch.write_text(json.dumps(description | {"fingerprint": content.hexdigest()[:16]}))


def check_layout(source: Source, layout: Layout) -> None:
    """Refuse a source that lacks the columns that its keys name, or does not match the main one."""
    if (source.group or source.time or source.columns) and not layout.label:
        raise TitheError(f"data.group, data.time and data.columns name columns, and {source.name} has none")

    if source.text and layout.kind != "text":
        raise TitheError(f"data.text names a column of a table, and {source.name} is none")

    def form(each: Layout) -> str:
        if each.kind in ("text", "structured"):
            return f"{each.kind} rows" + (f" with the keys {', '.join(each.keys)}" if each.keys else "")
        depth = f" of {each.bits} bits" if each.kind == "image" and source.rules != Rules.LEGACY else ""
        return f"{each.kind} rows{depth} of shape {each.shape} and type {each.dtype}"

    if source.like and (form(layout), layout.columns) != (form(source.like), source.like.columns):
        raise TitheError(f"data.{source.role} has {form(layout)}, but data.source has {form(source.like)}")


def digest(identity: object) -> str:
    """Return a short name for a value."""
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
