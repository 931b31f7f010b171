"""Where rows come from. Readers are imported on use, so that checking a spec stays quick."""

import importlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, cast

from numpy.typing import NDArray

from tithe.data.dataset import Column, Kind, Rules
from tithe.data.task_names import Task
from tithe.errors import TitheError

BUILTIN_SOURCES = {
    "digits": "tithe.data.readers.digits",
    "mnist": "tithe.data.readers.mnist",
    "fashion-mnist": "tithe.data.readers.mnist",
    "cifar10": "tithe.data.readers.cifar",
    "cifar100": "tithe.data.readers.cifar",
    "imagenet16-120": "tithe.data.readers.cifar",
}


def is_function(name: str) -> bool:
    """Return whether a source's name is a `module:function`."""
    return bool(re.fullmatch(r"(?!\d)\w+(\.\w+)*:\w+(\.\w+)*", name))


@dataclass(frozen=True)
class Chunk:
    """Some rows of a source."""

    inputs: NDArray[Any]
    labels: Sequence[Any] | NDArray[Any]  # as the source has them
    files: Sequence[str] = ("",)  # each row's, or one for all, by its name within the source
    numbers: Sequence[int] | None = None  # in their names, if the rows are files that are numbered in series
    groups: NDArray[Any] | None = None  # a hash of each row's `data.group`
    times: NDArray[Any] | None = None
    # As the user knows the rows: each one's file, or one for all; and its number there, or else in its split.
    paths: Sequence[str] = ("",)
    places: NDArray[Any] | None = None


@dataclass(frozen=True)
class Layout:
    """What the main source's rows are. Every other source is read to match."""

    kind: Kind
    shape: tuple[int, ...]  # of one raw row
    dtype: str
    columns: tuple[Column, ...] = ()
    bits: int = 8  # of an image's channel
    label: Column | None = None  # a table's; it has categories unless it holds amounts
    time: Column | None = None
    class_names: tuple[Any, ...] = ()  # if the reader has settled them
    booleans: bool = False  # whether the labels that those spell are booleans in the source
    tokens: int = 0  # in a tokenizer's vocabulary
    padding: int = 0  # its id
    keys: tuple[str, ...] = ()  # of inputs that are dicts
    target_key: str | None = None
    # Whether each target is a tensor: of `any` shape, as long as the row's `ids`, or `equal` to them.
    targets: Literal["any", "ids", "equal"] | None = None
    varies: tuple[str, ...] = ()  # which of the `inputs` and `targets` differ from one reading to the next

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Layout":
        """Return the layout whose `vars` were stored."""
        fields = {key: tuple(each) if isinstance(each, list) else each for key, each in fields.items()}
        return Layout(**fields)

    @property
    def task(self) -> Task | None:
        """What a table's labels were read for. Other sources' labels, and legacy ones, suit either task."""
        if self.class_names:
            return "classification"
        return "regression" if self.label and "format" in self.label else None


@dataclass(frozen=True)
class Decoded:
    """What a reader returns: the rows' layout, and each split's chunks."""

    layout: Layout
    parts: dict[str, Iterable[Chunk]]  # train, and any of validation and test
    notes: Sequence[str] = ()  # what was left out
    varies: Callable[[], tuple[str, ...]] = (
        tuple  # for the layout; asked after the parts, to leave them as they are
    )


@dataclass(frozen=True)
class Source:
    """A source, and the keys of the spec's `data` that say how to read it."""

    name: str  # a built-in, a path or module:function
    root: Path  # where a built-in's files are, or get downloaded
    label: str | None = None
    resize: int | None = None
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    text: str | None = None
    tokenizer: str | None = None
    task: Task | Literal["auto"] = "auto"
    rules: Rules = Rules.CURRENT
    project: str = ""  # the code folder that a function is in
    without: tuple[str, ...] = ()  # held-out sources, whose files it leaves out
    like: Layout | None = None  # set for a validation or test source, which must match the main one
    role: Literal["source", "validation", "test"] = "source"

    @property
    def reader(self) -> "Reader":
        """The module that reads this source."""
        own = "tithe.data.readers.functions" if is_function(self.name) else "tithe.data.readers.files"
        return cast("Reader", importlib.import_module(BUILTIN_SOURCES.get(self.name, own)))


class Reader(Protocol):
    """The interface of a module that reads one kind of source."""

    def locate(self, source: Source) -> list[Path]:
        """Return the source's files, downloaded if need be."""

    def read(self, source: Source, files: list[Path]) -> Decoded:
        """Decode the files. Parts are decoded only as they are iterated, so need not fit in memory."""


class DataModuleError(TitheError):
    """A function has no rows to decode: it returns a LightningDataModule, or takes `config` to make one."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} must take no argument and return Datasets. Only data.source may take `config` or return "
            "a LightningDataModule, for a `model` that is a LightningModule, with no hooks and no `train`"
        )
        self.name = name
