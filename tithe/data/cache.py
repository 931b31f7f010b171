"""Data decoded once per machine and memory-mapped, so all its workers share one copy."""

import hashlib
import json
import logging
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from tithe.data.sources import Decoded, Layout, Source
from tithe.errors import TitheError
from tithe.files import replacing

logger = logging.getLogger(__name__)

LAYOUT_VERSION = 2


@dataclass(frozen=True)
class Cached:
    layout: Layout
    inputs: NDArray[Any]
    labels: NDArray[Any]  # as the source has them
    parts: dict[str, range]
    fingerprint: str


def load_cached(source: Source, cache: Path, version: str = "") -> Cached:
    """A source whose files or `version` have changed is decoded again, in place of its old copy."""
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / _digest(source)
    with FileLock(folder.with_suffix(".lock")):
        try:
            files = source.reader.locate(source)
            stats = ((str(path), path.stat()) for path in files)
            stamps = [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]
        except OSError as error:
            raise TitheError(
                f"data.{source.role}: {error.filename} cannot be read: {error.strerror}"
            ) from None
        index = folder / f"{_digest([LAYOUT_VERSION, version, stamps])}.json"
        if not index.exists():
            logger.info("decoding %s", source.name)
            shutil.rmtree(folder, ignore_errors=True)  # whoever has it mapped keeps their copy
            folder.mkdir()
            _fill(source, source.reader.read(source, files), index)
        stored = json.loads(index.read_text())
        layout = Layout(
            **stored["layout"] | {key: tuple(stored["layout"][key]) for key in ("shape", "columns")}
        )
        labels = np.load(folder / "labels.npy")
        inputs = np.memmap(folder / "inputs.bin", layout.dtype, "r", shape=(len(labels), *layout.shape))
    parts = {name: range(*bounds) for name, bounds in stored["parts"].items()}
    return Cached(layout, np.asarray(inputs), labels, parts, stored["fingerprint"])


def _fill(source: Source, decoded: Decoded, index: Path) -> None:
    """The index is written last, so a copy that was cut short is never taken for whole."""
    layout, labels, parts, rows, content = decoded.layout, [], {}, 0, hashlib.sha256()
    if source.like and layout != source.like:
        raise TitheError(
            f"data.{source.role} has {layout.kind} rows of shape {layout.shape} and type {layout.dtype}, "
            f"but data.source has {source.like.kind} rows of shape {source.like.shape} and "
            f"type {source.like.dtype}"
        )
    with replacing(index.with_name("inputs.bin")) as scratch, scratch.open("wb") as file:
        for name, chunks in decoded.parts.items():
            first = rows
            for chunk_inputs, chunk_labels in chunks:
                assert chunk_inputs.shape == (len(chunk_labels), *layout.shape)
                block = np.ascontiguousarray(chunk_inputs, layout.dtype).data
                file.write(block)
                content.update(block)
                labels.append(np.asarray(chunk_labels))
                rows += len(chunk_labels)
            if rows == first:
                raise TitheError(f"data.{source.role}: {source.name} has no {name} rows")
            parts[name] = [first, rows]
    joined = np.concatenate(labels)
    with replacing(index.with_name("labels.npy")) as scratch:
        np.save(scratch, joined)
    content.update(joined.tobytes() + repr(parts).encode())
    with replacing(index) as scratch:
        description = {"layout": asdict(layout), "parts": parts, "fingerprint": content.hexdigest()[:16]}
        scratch.write_text(json.dumps(description))


def _digest(identity: object) -> str:
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
