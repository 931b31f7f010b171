"""Images in a folder for each class, with or without a folder for each split above them."""

import re
import unicodedata
from functools import partial
from pathlib import Path

from tithe.data.pictures import read_pictures
from tithe.data.sources import SPLIT_WORDS, Decoded, Source
from tithe.errors import TitheError


def read(source: Source, files: list[Path]) -> Decoded:
    depth = len(Path(source.name).parts)
    splits = {name: _split_named(name) for name in {path.parts[depth] for path in files}}
    has_splits = "train" in splits.values()
    if has_splits and source.like:
        raise TitheError(f"data.{source.role}: {source.name} has a train folder; name a folder of classes")
    parts: dict[str, list[tuple[Path, str]]] = {split: [] for split in SPLIT_WORDS}
    for path in files:
        split, below = splits[path.parts[depth]] if has_splits else "train", path.parts[depth + has_splits :]
        if len(below) < 2:
            raise TitheError(f"{path} is in no class's folder; move it into one, or out of {source.name}")
        if not split:
            raise TitheError(f"{path} is in none of the folders {', '.join(SPLIT_WORDS)}")
        parts[split].append((path, unicodedata.normalize("NFC", below[0]).strip()))
    return read_pictures(source, {split: partial(_pictures, rows) for split, rows in parts.items() if rows})


def _split_named(folder: str) -> str | None:
    return next((split for split, words in SPLIT_WORDS.items() if re.fullmatch(words, folder.lower())), None)


def _pictures(rows: list[tuple[Path, str]]) -> list[tuple[str, Path, str]]:
    return [(str(path), path, label) for path, label in rows]
