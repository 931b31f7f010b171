"""Which of a study's sources are streamed, and the loader of each."""

import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from tithe.data.cache import Cached
from tithe.data.sources import BUILTIN_SOURCES, Source, is_function
from tithe.data.streaming.rows import MARK
from tithe.settings import Home, Settings
from tithe.spec.data import DataSpec
from tithe.store.files import Files, s3

STREAMED_BYTES = 2**31  # of Parquet files


def streamed_sources(
    data: DataSpec, home: Home, fingerprint: str | None
) -> dict[str, Callable[[Source], Cached]]:
    """Return a loader for each source that is streamed: as the study's fingerprint says, or else by size."""
    files = [name for name in data.sources if name not in BUILTIN_SOURCES and not is_function(name)]
    marks = dict(zip(data.sources, (fingerprint or "").rpartition(":")[2].split("-"), strict=False))
    if (
        data.source not in files
        or data.text
        or not (fingerprint is None or marks[data.source].startswith(MARK))
    ):
        return {}
    from tithe.data.streaming.shards import Shards  # a worker that finds the cache full needs no reader

    shards = {name: Shards(name, data.sources[1:] if name == data.source else (), _s3) for name in files}
    if fingerprint is not None:
        names = [name for name in files if marks[name].startswith(MARK)]
    elif shards[data.source].parquet_bytes >= STREAMED_BYTES:
        names = [name for name in files if shards[name].parquet_bytes]
    else:
        return {}
    from tithe.data.streaming.scans import load_streamed

    settings, storage = Settings(), None
    if settings.storage and settings.storage != str(home.root / "studies"):  # or there is one node
        (storage := Files(f"{settings.storage}/scans")).create()
    limit = None if settings.cache_gb is None else 1e9 * settings.cache_gb
    load = partial(load_streamed, cache=home.cache, storage=storage, kept_bytes=limit)
    return {
        name: partial(load, shards=shards[name], fingerprint=fingerprint and marks[name]) for name in names
    }


def _s3() -> Any:
    return _s3_of(os.getpid())


@cache
def _s3_of(process: int) -> Any:
    """A DataLoader's workers are forks, which cannot share their parent's connections."""
    return s3.__wrapped__()
