"""Where rows come from. Readers are imported on use, so that checking a spec stays quick."""

import importlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, cast

from numpy.typing import NDArray

from tithe.data.dataset import Column, Kind

BUILTIN_SOURCES = {
    "digits": "tithe.data.digits",
    "mnist": "tithe.data.mnist",
    "fashion-mnist": "tithe.data.mnist",
    "cifar10": "tithe.data.cifar",
    "cifar100": "tithe.data.cifar",
    "imagenet16-120": "tithe.data.cifar",
}
SPLIT_WORDS = {"train": "train|training", "validation": "validation|valid|val|dev", "test": "test|testing"}

Chunk = tuple[NDArray[Any], Sequence[Any]]  # some rows' inputs, and their labels as the source has them


def is_function(name: str) -> bool:
    return bool(re.fullmatch(r"(?!\d)\w+(\.\w+)*:\w+(\.\w+)*", name))


@dataclass(frozen=True)
class Layout:
    kind: Kind
    shape: tuple[int, ...]  # of one raw row
    dtype: str
    columns: tuple[Column, ...] = ()


@dataclass(frozen=True)
class Decoded:
    layout: Layout
    parts: dict[str, Iterable[Chunk]]  # train, and any of validation and test


@dataclass(frozen=True)
class Source:
    name: str  # a built-in, a path or module:function
    root: Path  # where a built-in's files are, or get downloaded
    label: str | None = None
    resize: int | None = None
    categorical: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    like: Layout | None = None  # set for a validation or test source, which must match the main one
    role: Literal["source", "validation", "test"] = "source"

    @property
    def reader(self) -> "Reader":
        own = "tithe.data.functions" if is_function(self.name) else "tithe.data.files"
        return cast("Reader", importlib.import_module(BUILTIN_SOURCES.get(self.name, own)))


class Reader(Protocol):
    def locate(self, source: Source) -> list[Path]:
        """Its files, downloaded if need be."""

    def read(self, source: Source, files: list[Path]) -> Decoded:
        """The parts are decoded only as they are iterated, so a source need not fit in memory."""
