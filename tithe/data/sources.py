"""Where images come from. Readers are imported on use, so that checking a spec stays quick."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, cast

from tithe.data.dataset import Images

BUILTIN_SOURCES = {
    "digits": "tithe.data.digits",
    "mnist": "tithe.data.mnist",
    "fashion-mnist": "tithe.data.mnist",
    "cifar10": "tithe.data.cifar",
    "cifar100": "tithe.data.cifar",
    "imagenet16-120": "tithe.data.cifar",
}


@dataclass(frozen=True)
class Source:
    name: str  # a built-in, or a folder's path
    root: Path  # where a built-in's files are, or get downloaded
    label: str | None = None
    resize: int | None = None

    @property
    def reader(self) -> "Reader":
        return cast("Reader", importlib.import_module(BUILTIN_SOURCES.get(self.name, "tithe.data.parquet")))


class Reader(Protocol):
    def locate(self, source: Source) -> list[Path]:
        """Its files, downloaded if need be."""

    def read(self, source: Source, files: list[Path]) -> tuple[Images, Images]:
        """The rows to fit and the test rows."""
