"""A file or folder of the user's: which files count, which split each holds, and which reader takes them."""

import os
import re
from pathlib import Path

from tithe.data.sources import SPLIT_WORDS, Decoded, Source
from tithe.errors import TitheError

TEXT_TABLES = {".csv", ".tsv"}
IMAGES = {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pgm", ".png"}
IMAGES |= {".ppm", ".tif", ".tiff", ".webp"}
FORMATS = "images in a folder for each class, or .npz, .csv, .tsv or .parquet files"


def locate(source: Source) -> list[Path]:
    top = Path(source.name)
    if not top.is_dir():
        top.stat()
        if top.suffix.lower() not in {".npz", ".parquet", ".txt", *TEXT_TABLES}:
            raise TitheError(f"data.{source.role}: {top} is of no known kind; Tithe reads {FORMATS}")
        return [top]
    found = _visible_files(top)
    for suffixes in ({".parquet"}, IMAGES, TEXT_TABLES, {".npz"}):
        files = [path for path in found if path.suffix.lower() in suffixes]
        if files and (suffixes is not IMAGES or any(path.parent != top for path in files)):
            return files
    raise TitheError(f"data.{source.role}: {top} holds no data; Tithe reads {FORMATS}")


def read(source: Source, files: list[Path]) -> Decoded:
    # A worker that finds the cache full needs none of them.
    from tithe.data import folders, npz, parquet_images, tables

    suffix = files[0].suffix.lower()
    if suffix in IMAGES:
        return folders.read(source, files)
    if suffix == ".npz":
        if len(files) > 1:
            raise TitheError(
                f"data.{source.role}: {source.name} has {len(files)} .npz files; name one of them"
            )
        return npz.read(source, files[0])
    parts = {"train": files} if source.like else _by_split(Path(source.name), files)
    pictures = suffix == ".parquet" and parquet_images.has_images(files[0])
    return (parquet_images if pictures else tables).read(source, parts)  # type: ignore[no-any-return]


def _visible_files(top: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise error

    found, seen = [], set()
    for folder, subfolders, names in os.walk(top, onerror=refuse, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            raise TitheError(f"{folder} links to {real}, whose files would be read twice")
        seen.add(real)
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != "__MACOSX"]
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(found, key=str)


def _by_split(top: Path, files: list[Path]) -> dict[str, list[Path]]:
    """A split is named by a word in the file's name or, failing that, in its nearest folder that has one."""
    splits: dict[str, list[Path]] = {}
    for path in files:
        named = (
            split
            for part in reversed(path.relative_to(top).parts)
            for split, words in SPLIT_WORDS.items()
            if re.search(f"(?<![a-z])({words})(?![a-z])", part.lower())
        )
        splits.setdefault(next(named, ""), []).append(path)
    if list(splits) == [""]:
        return {"train": files}
    if "" in splits:
        raise TitheError(f"{splits[''][0]} is named for none of the splits {', '.join(SPLIT_WORDS)}")
    if "train" not in splits:
        raise TitheError(f"data.source: {top} has no train files")
    if len(parents := {str(path.parent) for path in splits["train"]}) > 1:
        raise TitheError(
            f"data.source: there are train files in {' and '.join(sorted(parents)[:2])}; name one of them"
        )
    return {split: splits[split] for split in SPLIT_WORDS if split in splits}
