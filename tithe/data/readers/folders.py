"""Images in a folder for each class, with or without folders or file names for their splits."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tithe.data.dataset import Rules
from tithe.data.pictures import read_pictures
from tithe.data.readers.files import NAME_THEM
from tithe.data.sources import Chunk, Decoded, Source
from tithe.data.split_names import SPLITS, split_in, split_named
from tithe.errors import TitheError

SERIES_FILES = 32

Names = tuple[str, ...]  # a file's folders within the source, and its own name


def read(source: Source, files: list[Path]) -> Decoded:
    """Decode images that lie in a folder for each class."""
    depth, notes = len(Path(source.name).parts), []
    parts = _by_split(source, {path: path.parts[depth:] for path in files})
    if source.rules != Rules.LEGACY:
        parts = {split: _unwrapped(part) for split, part in parts.items()}
        if "test" in parts and all(len(names) == 1 for names in parts["test"].values()):
            notes.append(
                f"The {len(parts.pop('test'))} test images are left out: they are in no class's folder"
            )
    for path in (path for part in parts.values() for path, names in part.items() if len(names) < 2):
        raise TitheError(f"{path} is in no class's folder; move it into one, or out of {source.name}")
    decoded = read_pictures(source, {split: partial(_pictures, part) for split, part in parts.items()})
    named = {
        split: _with_names(decoded.parts[split], iter(part.items()), depth) for split, part in parts.items()
    }
    return Decoded(decoded.layout, dict(named), notes)


def _pictures(part: dict[Path, Names]) -> list[tuple[str, Path, str]]:
    return [(str(path), path, unicodedata.normalize("NFC", names[0]).strip()) for path, names in part.items()]


def _with_names(chunks: Iterable[Chunk], files: Iterator[tuple[Path, Names]], depth: int) -> Iterator[Chunk]:
    """Add each image's name, as a series of neighbours and its number in it. They decide its split."""
    for chunk in chunks:
        series, numbers, paths = [], [], []
        for path, names in itertools.islice(files, len(chunk.labels)):
            paths.append("/".join(path.parts[depth:]))
            name = "/".join(names).rpartition(".")[0]
            match = re.fullmatch(r"(.*?)(\d{1,9})([^\d/]*)", name, re.S)
            run, number = divmod(int(match[2]), SERIES_FILES) if match else (0, 0)
            series.append(f"{match[1]}{run}{match[3]}" if match else name)
            numbers.append(number)
        yield replace(chunk, files=series, numbers=numbers, paths=paths)


def _by_split(source: Source, files: dict[Path, Names]) -> dict[str, dict[Path, Names]]:
    """Each split's files, with their names less the one that gave the split."""
    level = _split_level(source, list(files.values()))
    if level is None:
        return {"train": files}
    if source.like:
        raise TitheError(f"data.{source.role}: {source.name} has a train folder; name a folder of classes")
    splits = {
        name: split_in(name) for name in {names[level] for names in files.values() if len(names) > level}
    }
    parts: dict[str, dict[Path, Names]] = defaultdict(dict)
    for path, names in files.items():
        if len(names) <= level or not (split := splits[names[level]]):
            raise TitheError(f"{path} is in none of the folders {', '.join(SPLITS)}. {NAME_THEM}")
        parts[split][path] = names if level == -1 else names[:level] + names[level + 1 :]
    return {split: parts[split] for split in SPLITS if split in parts}


def _split_level(source: Source, files: Sequence[Names]) -> int | None:
    """Which of a file's names gives its split, if any does. A layout that may hide splits is refused."""
    if source.rules == Rules.LEGACY:
        return (
            0
            if "train" in {split_named(name, source.rules) for name in {each[0] for each in files}}
            else None
        )
    for level in range(max(map(len, files)) - 1):
        inside: dict[str, set[str]] = defaultdict(set)  # each folder's own folders
        for names in files:
            if len(names) > level + 1:
                inside[names[level]].update(names[level + 1 : -1][:1])
        named = {folder: split for folder in inside if (split := split_in(folder))}
        found = set(named.values())
        if len(named) == len(inside) and "train" in found and (len(found) > 1 or any(inside.values())):
            return level
        if len(inside) == 1 or (source.like and level):  # it may only wrap the rest
            continue
        _refuse_hidden_splits(source, inside, named)
    splits = {split_in(names[-1]) for names in files}
    if "train" not in splits or None in splits or source.like:
        return None
    # Some folder must have files of two splits, unlike one of trains beside one of test tubes.
    mixed = len({(names[:-1], split_in(names[-1])) for names in files}) > len({names[:-1] for names in files})
    return -1 if mixed else None


def _refuse_hidden_splits(source: Source, inside: dict[str, set[str]], named: dict[str, str]) -> None:
    """`inside` has the folders of one level, each with its own; `named` has those that mention a split."""
    place = f"data.{source.role}: in {source.name}"
    # `train` and `valid` are also fair names for classes, and so is `test tube`.
    suspects = [
        each
        for each in named
        if split_named(each) and (inside[each] or each.lower() not in ("train", "valid"))
    ]
    if 2 * len(named) >= len(inside) and (len(set(named.values())) > 1 or any(map(inside.get, named))):
        suspects += named
    if suspects:
        others = ", ".join(sorted(inside.keys() - {suspects[0]})[:5])
        raise TitheError(
            f"{place}, {suspects[0]} may be a split, or a class like {others}. {NAME_THEM}, or rename it"
        )
    first, *rest = inside.values()
    if len(first) > 1 and all(each == first for each in rest) and not all(map(split_in, first)):
        raise TitheError(
            f"{place}, {' and '.join(sorted(inside)[:2])} hold the same folders, so they may be splits. "
            f"{NAME_THEM}, or put each class's images directly in its folder"
        )


def _unwrapped(part: dict[Path, Names]) -> dict[Path, Names]:
    """Without the folders that only wrap the rest, as an unpacked archive's do."""
    while len({names[0] for names in part.values()}) == 1 and min(map(len, part.values())) > 2:
        part = {path: names[1:] for path, names in part.items()}
    return part
