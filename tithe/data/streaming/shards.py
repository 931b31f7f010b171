"""A source's Parquet files, on disk or on S3, and their row groups read in bounded memory."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
from pyarrow.fs import FileSelector, LocalFileSystem
from pyarrow.parquet import FileMetaData, ParquetFile, read_metadata

from tithe.data.cells import Block, folded
from tithe.data.readers import files, parquet
from tithe.data.readers.suffixes import suffix_of
from tithe.data.readers.table_files import reading
from tithe.data.sources import Source
from tithe.errors import TitheError

S3 = "s3://"
WHOLE_BYTES = 2**25  # a larger row group is fetched a buffer of each column at a time
BUFFER_BYTES = 2**20
BLOCK_CELLS, FEWEST_BLOCK_ROWS, IMAGE_ROWS = 2**19, 4096, 32
READING_BYTES = 2**27  # for a process's readers, and as much again for each of its CPUs
MAX_READERS, KEPT_FOOTERS = 32, 32

Item = TypeVar("Item")
Result = TypeVar("Result")


class RowGroup(NamedTuple):
    """The least of a shard that can be read alone."""

    shard: str  # within the source
    number: int
    first: int  # row of the shard
    rows: int
    size: int  # in bytes, uncompressed


class Shards:
    """The files of a source.

    Args:
        name: A file, a folder or an s3:// address.
        without: Held-out sources, which may lie within it.
        s3: Returns the S3 file system.
    """

    def __init__(self, name: str, without: Sequence[str], s3: Callable[[], Any]) -> None:
        self._scheme = S3 if name.startswith(S3) else ""
        self._system = s3 if self._scheme else LocalFileSystem
        self._without = tuple(each.removeprefix(S3) for each in without if each != name)
        self.top = Path(name.removeprefix(S3))
        self._footer = lru_cache(KEPT_FOOTERS)(self._read_footer)

    @cached_property
    def stamps(self) -> dict[str, tuple[int, int]]:
        """Each data file's size and time. There are none if the source is not as it should be."""
        source = Source(str(self.top), Path(), without=self._without)
        if self._scheme:
            found = self._objects()
            with suppress(TitheError):
                return {self._within(path): found[path] for path in files.data_files(source, list(found))}
        else:
            with suppress(TitheError, OSError):
                stats = {self._within(path): path.stat() for path in files.locate(source)}
                return {shard: (stat.st_size, stat.st_mtime_ns) for shard, stat in stats.items()}
        return {}

    @property
    def parquet_bytes(self) -> int:
        """The size of the files, if all are Parquet, and otherwise 0."""
        alike = all(suffix_of(self.top / shard) == ".parquet" for shard in self.stamps)
        return sum(size for size, _ in self.stamps.values()) if alike else 0

    def address(self, shard: str) -> str:
        """Name a shard as its user would."""
        return f"{self._scheme}{self.top / shard}"

    def row_groups(self, shards: Sequence[str]) -> list[RowGroup]:
        """Return the row groups of one split's shards, and refuse a shard that is missing or unlike."""
        self._check_series(shards)
        with reading(self.address(shards[0])):
            usual = _plain(self._footer(shards[0]).schema.to_arrow_schema())

        def of_shard(shard: str) -> list[RowGroup]:
            with reading(self.address(shard)):
                footer = self._footer(shard)
            if fault := _difference(_plain(footer.schema.to_arrow_schema()), usual):
                raise TitheError(
                    f"{self.address(shard)} has another schema than {self.address(shards[0])}: {fault}"
                )
            found, first = [], 0
            for number, group in enumerate(map(footer.row_group, range(footer.num_row_groups))):
                found.append(RowGroup(shard, number, first, group.num_rows, group.total_byte_size))
                first += group.num_rows
            return found

        if groups := [
            each for some in in_parallel(of_shard, shards, MAX_READERS) for each in some if each.rows
        ]:
            return groups
        raise TitheError(f"{self.address(shards[0])} has no rows")

    def blocks(self, group: RowGroup, names: Collection[str] | None, images: bool = False) -> Iterator[Block]:
        """Yield a row group's blocks, with the columns named or else all. Images come only if asked for."""
        origin, whole = self.address(group.shard), group.size <= WHOLE_BYTES
        with reading(origin), self._open(group.shard) as stream:
            file = ParquetFile(
                stream,
                metadata=self._footer(group.shard),
                pre_buffer=whole and bool(self._scheme),
                buffer_size=0 if whole and self._scheme else BUFFER_BYTES,
                page_checksum_verification=True,
            )
            pictures = parquet.image_columns(schema := file.schema_arrow)
            wanted = set(map(folded, schema.names if names is None else names))
            columns = [
                name for name in schema.names if (images if name in pictures else folded(name) in wanted)
            ]
            rows = IMAGE_ROWS if images else max(FEWEST_BLOCK_ROWS, BLOCK_CELLS // len(schema))
            first = group.first
            for batch in file.iter_batches(rows, [group.number], columns, use_threads=False):
                yield parquet.as_block(origin, batch, first, schema)
                first += len(batch)

    def readers(self, groups: Iterable[RowGroup], columns: int) -> int:
        """Return how many of these row groups to read at once: as many as have room, for S3's latency."""
        fetched = min(max(each.size for each in groups), max(WHOLE_BYTES, columns * BUFFER_BYTES))
        room = READING_BYTES * (1 + pa.cpu_count())
        return int(min(max(room // (3 * fetched + WHOLE_BYTES), 2), MAX_READERS))

    def changed(self, shard: str) -> TitheError:
        """Return the error for a shard that is not as the study found it."""
        fault = "has changed" if shard in self.stamps else "has gone"
        return TitheError(
            f"{self.address(shard)} {fault} since the study began. Restore it, or submit a new study"
        )

    def _objects(self) -> dict[Path, tuple[int, int]]:
        itself, below = str(self.top), FileSelector(str(self.top), allow_not_found=True, recursive=True)
        info = self._system().get_file_info(itself)
        listed = sorted(
            [info] if info.is_file else self._system().get_file_info(below), key=lambda at: at.path
        )
        found = {Path(each.path): (each.size, each.mtime_ns) for each in listed if each.is_file}
        held_out = [name for name in self._without if not self.top.is_relative_to(name)]
        return {
            path: stamp
            for path, stamp in found.items()
            if all(map(files.is_visible, path.relative_to(self.top).parts))
            and not any(map(path.is_relative_to, held_out))
        }

    def _within(self, path: Path) -> str:
        return str(path.relative_to(self.top))

    def _open(self, shard: str) -> pa.NativeFile:
        return self._system().open_input_file(str(self.top / shard))

    def _read_footer(self, shard: str) -> FileMetaData:
        with self._open(shard) as stream:
            return read_metadata(stream)

    def _check_series(self, shards: Sequence[str]) -> None:
        """Names such as train-00003-of-00010 say how many there are. They count from 0, or from 1."""
        series: dict[tuple[str, str], set[str]] = {}
        for named in filter(None, (re.fullmatch(r"(.*\D)?(\d+)(-of-\d+\D*)", each) for each in shards)):
            series.setdefault((named[1] or "", named[3]), set()).add(named[2])
        for (before, after), written in series.items():
            count, numbers = int(re.sub(r"\D", "", after)), set(map(int, written))
            if len(numbers) < count:
                start = int(count in numbers)
                lacking = next(each for each in range(start, start + count) if each not in numbers)
                shard = f"{before}{lacking:0{len(min(written, key=len))}}{after}"
                raise TitheError(
                    f"{self.address(shard)} is missing, by the names of the other shards. "
                    "If it is left out on purpose, rename them"
                )


def in_parallel(action: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Yield the results in order. After an error, no further item is begun."""
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(action, items)


def _plain(schema: pa.Schema) -> dict[str, pa.DataType]:
    return {
        folded(each.name): each.type.value_type if pa.types.is_dictionary(each.type) else each.type
        for each in schema
    }


def _difference(columns: dict[str, pa.DataType], usual: dict[str, pa.DataType]) -> str | None:
    """Types may differ as they do between the parts of one DataFrame: whole numbers or floats, say."""
    for name in sorted(columns.keys() ^ usual.keys()):
        return f"it {'has a' if name in columns else 'has no'} column {name}"
    for name, kind in columns.items():
        try:
            if kind != usual[name]:
                both = [pa.schema({name: each}) for each in (kind, usual[name])]
                pa.unify_schemas(both, promote_options="permissive")
        except pa.ArrowException:
            return f"{name} holds {kind}, and not {usual[name]}"
    return None
