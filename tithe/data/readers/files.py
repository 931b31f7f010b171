"""A file or folder of the user's: which files count, which split each holds, and which reader takes them."""

import os
from pathlib import Path

from tithe.data.dataset import Rules
from tithe.data.readers.suffixes import IMAGES, LOOSE_TEXT, TABLE_FORMATS, TABLES, stem_of, suffix_of
from tithe.data.sources import Decoded, Source
from tithe.data.split_names import SPLITS, split_in
from tithe.errors import TitheError

_SUFFIXES = ", ".join(suffix for each in TABLE_FORMATS.values() for suffix in each.suffixes)
FORMATS = f"images in a folder for each class, or {_SUFFIXES} or .npz files"
# In a folder of several formats: these, and then the other tables in their registry's order.
PREFERRED = [{".parquet"}, IMAGES, {".csv", ".tsv"}, {".npz"}]
PREFERRED += [set(each.suffixes) for each in TABLE_FORMATS.values() if set(each.suffixes) not in PREFERRED]
NAME_THEM = "Name each split's own file or folder in data.source, data.validation and data.test"


def locate(source: Source) -> list[Path]:
    """Return the source's data files."""
    top = Path(source.name)
    if not top.is_dir():
        top.stat()
        if suffix_of(top) not in {".npz", *TABLES}:
            raise TitheError(f"data.{source.role}: {top} is of no known kind; Tithe reads {FORMATS}")
        return [top]
    return data_files(source, _visible_files(top, {Path(name).resolve() for name in source.without}))


def data_files(source: Source, found: list[Path]) -> list[Path]:
    """Return those of a folder's files that hold its data."""
    top = Path(source.name)
    for suffixes in PREFERRED:
        files = [path for path in found if suffix_of(path) in suffixes]
        if files and (suffixes is not IMAGES or any(path.parent != top for path in files)):
            break
    else:
        files = []
    if source.rules != Rules.LEGACY and not source.like and not (files and suffixes is IMAGES):
        # A split may have been saved in another format than the rest.
        for suffixes in (*PREFERRED, LOOSE_TEXT):
            known = {None, *(_split_of(top, path, source.rules) for path in files)}
            others = (path for path in found if suffix_of(path) in suffixes - IMAGES)
            files += [path for path in others if _split_of(top, path, source.rules) not in known]
    if not files:
        raise TitheError(f"data.{source.role}: {top} holds no data; Tithe reads {FORMATS}")
    return files


def read(source: Source, files: list[Path]) -> Decoded:
    """Decode the files with the reader for their kind."""
    # A worker that finds the cache full needs none of them.
    suffixes = set(map(suffix_of, files))
    if suffixes <= IMAGES:
        from tithe.data.readers import folders

        return folders.read(source, files)
    if ".npz" in suffixes:
        from tithe.data.readers import npz

        if len(files) > 1:
            raise TitheError(f"data.{source.role}: {source.name} has {len(files)} data files. {NAME_THEM}")
        return npz.read(source, files[0])
    from tithe.data.readers import tables

    return tables.read(source, by_split(source, files))


def name_within(source: Source, path: Path) -> str:
    """Return a file's name in its source, without what depends on where that lies or on its format."""
    return str(path.relative_to(source.name).with_name(stem_of(path))) if path != Path(source.name) else ""


def is_visible(name: str) -> bool:
    """Return whether a file or folder may hold data. Excel marks an open workbook with one that begins ~$."""
    return not name.startswith((".", "~$")) and name != "__MACOSX"


def _visible_files(top: Path, left_out: set[Path]) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise error

    found, seen = [], set()
    for folder, subfolders, names in os.walk(top, onerror=refuse, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            raise TitheError(f"{folder} links to {real}, whose files would be read twice")
        seen.add(real)
        subfolders[:] = [
            name for name in filter(is_visible, subfolders) if (real / name).resolve() not in left_out
        ]
        visible = filter(is_visible, names)
        found += [Path(folder, name) for name in visible if not left_out or real / name not in left_out]
    return sorted(found, key=str)


def _split_of(top: Path, path: Path, rules: Rules) -> str | None:
    """By a word in the file's name or, failing that, in its nearest folder that has one."""
    return next(filter(None, (split_in(part, rules) for part in reversed(path.relative_to(top).parts))), None)


def by_split(source: Source, files: list[Path]) -> dict[str, list[Path]]:
    """Return the table files of each split. A held-out source is all one."""
    if source.like:
        return {"train": files}
    top = Path(source.name)
    splits: dict[str | None, list[Path]] = {}
    for path in files:
        splits.setdefault(_split_of(top, path, source.rules), []).append(path)
    if list(splits) == [None]:
        return {"train": files}
    if None in splits:
        raise TitheError(
            f"{splits[None][0]} is named for none of the splits {', '.join(SPLITS)}. {NAME_THEM}"
        )
    if "train" not in splits:
        raise TitheError(f"data.source: {top} has no train files. {NAME_THEM}")
    if len(parents := {str(path.parent) for path in splits["train"]}) > 1:
        raise TitheError(
            f"data.source: there are train files in {' and '.join(sorted(parents)[:2])}; name one of them"
        )
    return {split: splits[split] for split in SPLITS if split in splits}
