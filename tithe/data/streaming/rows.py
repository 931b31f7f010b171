"""A streamed source's inputs: from its sample, from the rows that the node keeps, or from its shards."""

import math
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import Indices
from tithe.data.sources import Layout

MARK = "s"  # begins a streamed source's fingerprint
SAMPLE_SHARE = 0.2  # the default subset, and as many candidates again for its selector

Decode = Callable[[int, Indices], Iterator[NDArray[Any]]]


class StreamedRows:
    """Stands in for the array of a source's inputs, and can be indexed by an array of rows.

    Args:
        starts: The first row of each piece, which is the least that can be read, and then the number of rows.
        decode: Yields the inputs of some sorted rows of a piece.
        readers: How many pieces to read at once.
        sample: Its file, and its sorted rows. Pieces that have been decoded are kept beside it.
        hashes: Of each row's inputs.
        kept_bytes: The limit of those pieces. They are the first ones, since an epoch needs all alike.

    Attributes:
        codes: For some of a table's columns, what each category's number is changed to.
    """

    def __init__(
        self,
        layout: Layout,
        starts: Indices,
        decode: Decode,
        readers: int,
        sample: tuple[Path, Indices],
        hashes: NDArray[np.uint64],
        kept_bytes: float,
    ) -> None:
        self.shape, self.dtype = (int(starts[-1]), *layout.shape), np.dtype(layout.dtype)
        self.ndim, self.row_bytes = len(self.shape), math.prod(layout.shape) * self.dtype.itemsize
        self.starts, self.decode, self.readers, self.hashes = starts, decode, readers, hashes
        self.codes: dict[int, NDArray[Any]] = {}
        self.folder, self.sample_rows = sample[0].parent, sample[1]
        self.sample = self.mapped(sample[0], len(self.sample_rows))
        self.kept_rows = int(starts[starts * self.row_bytes <= kept_bytes][-1])
        # Both are shared by the node's workers, and stay open in case the cache is deleted.
        self._kept_file = _at_least(self.folder / "kept.bin", self.kept_rows * self.row_bytes)
        weakref.finalize(self, self._kept_file.close)
        self.kept = self.mapped(self._kept_file, self.kept_rows)
        with _at_least(self.folder / "kept.flags", len(starts)) as flags:
            self.is_kept = np.memmap(flags, bool, "r+")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Indices) -> NDArray[Any]:
        with closing(Window(self, rows)) as window:
            return window.take(rows)

    def mapped(self, file: Path | IO[bytes], rows: int) -> NDArray[Any]:
        """Map a file's first rows into memory."""
        shape = (rows, *self.shape[1:])
        return (
            np.asarray(np.memmap(file, self.dtype, "r", shape=shape)) if rows else np.empty(shape, self.dtype)
        )

    def pieces(self, rows: Indices) -> Indices:
        """Return each row's piece."""
        return np.searchsorted(self.starts, rows, "right") - 1

    def in_sample(self, rows: Indices) -> NDArray[np.bool_]:
        """Return whether each row is in the sample."""
        if not len(self.sample_rows):
            return np.zeros(len(rows), bool)
        return np.asarray(self.sample_rows.take(np.searchsorted(self.sample_rows, rows), mode="clip") == rows)

    def keep(self, piece: int, stopped: threading.Event) -> None:
        """Decode all of a piece's rows, and keep them. It counts as kept only once they are on the disk."""
        first, last = self.starts[piece : piece + 2]
        if self.copy(piece, np.arange(first, last), self._kept_file, first, stopped):
            os.fsync(self._kept_file.fileno())
            self.is_kept[piece] = True

    def copy(self, piece: int, rows: Indices, file: IO[bytes], at: int, stopped: threading.Event) -> bool:
        """Decode some of a piece's rows into a file, from its row `at`. Return whether that was completed."""
        for values in self.decode(piece, rows):
            if stopped.is_set():
                return False
            write_rows(file, at, values)
            at += len(values)
        return True


class Window:
    """Some rows, which threads begin to fetch and decode onto the disk as soon as it is made."""

    def __init__(self, source: StreamedRows, rows: Indices) -> None:
        self._source, self._stopped = source, threading.Event()
        remote = np.unique(rows[~source.in_sample(rows)])
        self._rows = remote[np.searchsorted(remote, source.kept_rows) :]
        self._file: IO[bytes] | None = None
        self._values: NDArray[Any] | None = None
        self._pool = ThreadPoolExecutor(source.readers, "reader")
        to_keep = np.unique(source.pieces(remote[: len(remote) - len(self._rows)]))
        self._reads: list[Any] = [
            self._pool.submit(source.keep, piece, self._stopped)
            for piece in to_keep[~source.is_kept[to_keep]]
        ]
        if len(self._rows):
            folder = source.folder if source.folder.exists() else None
            self._file = file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (`close` closes it)
            bounds = np.searchsorted(self._rows, source.starts)
            for piece in np.flatnonzero(np.diff(bounds)):
                first, last = bounds[piece : piece + 2]
                copy = self._pool.submit(
                    source.copy, piece, self._rows[first:last], file, first, self._stopped
                )
                self._reads.append(copy)
        self._pool.shutdown(wait=False)

    def wait(self) -> NDArray[Any]:
        """Wait until all have been read, and return those that only this window has."""
        if self._values is None:
            for read in self._reads:
                read.result()
            self._values = self._source.mapped(self._file or Path(), len(self._rows))
        return self._values

    def take(self, rows: Indices) -> NDArray[Any]:
        """Return the inputs of some of its rows."""
        source, values = self._source, self.wait()
        sampled = source.in_sample(rows)
        if sampled.all():
            found = source.sample[np.searchsorted(source.sample_rows, rows)]
        else:
            found = np.empty((len(rows), *source.shape[1:]), source.dtype)
            kept, own = ~sampled & (rows < source.kept_rows), ~sampled & (rows >= source.kept_rows)
            found[sampled] = source.sample[np.searchsorted(source.sample_rows, rows[sampled])]
            found[kept] = source.kept[rows[kept]]
            found[own] = values[np.searchsorted(self._rows, rows[own])]
        return renumbered(found, source.codes)

    def close(self) -> None:
        """Stop reading, and give up the disk space."""
        self._stopped.set()
        with suppress(RuntimeError):  # the garbage collector may close it from one of its own threads
            self._pool.shutdown(cancel_futures=True)
            if self._file:
                self._file.close()
        self._values = None


def streamed(inputs: object) -> StreamedRows | None:
    """Return a source's inputs if they are streamed."""
    return inputs if isinstance(inputs, StreamedRows) else None


def renumbered(values: NDArray[Any], codes: dict[int, NDArray[Any]]) -> NDArray[Any]:
    """Change the categories' numbers in some of a table's columns, in place. The last code is a gap's."""
    for column, each in codes.items():
        values[:, column] = each[np.nan_to_num(values[:, column], nan=-1).astype(np.int64)]
    return values


def write_rows(file: IO[bytes], at: int, values: NDArray[Any]) -> None:
    """Write rows from a file's row `at`. Threads may share the file."""
    content, offset = np.ascontiguousarray(values).data.cast("B"), int(at) * values[0].nbytes
    while content:
        written = os.pwrite(file.fileno(), content, offset)
        content, offset = content[written:], offset + written


def _at_least(path: Path, size: int) -> IO[bytes]:
    """The file, with a hole at its end if it was shorter."""
    path.touch()
    file = path.open("r+b")
    file.truncate(max(size, path.stat().st_size))
    return file
