"""Which reader takes which file."""

from pathlib import Path
from typing import NamedTuple


class TableFormat(NamedTuple):
    """A format's suffixes. One that is text may also be compressed."""

    suffixes: tuple[str, ...]
    is_text: bool = False


# By the name of the module here whose `read(path, wanted)` yields the file's blocks.
TABLE_FORMATS = {
    "delimited": TableFormat((".csv", ".tsv"), is_text=True),
    "json_lines": TableFormat((".jsonl", ".ndjson"), is_text=True),
    "excel": TableFormat((".xlsx",)),
    "parquet": TableFormat((".parquet",)),
}
# Text under these suffixes is as often something else, so in a folder it counts only if named for a split.
LOOSE_TEXT = {".txt", ".data", ".dat", ".train", ".test"}
TABLES = dict.fromkeys(LOOSE_TEXT, "delimited")
TABLES |= {suffix: name for name, each in TABLE_FORMATS.items() for suffix in each.suffixes}
TEXT = {suffix for suffix, name in TABLES.items() if TABLE_FORMATS[name].is_text}
IMAGES = {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pgm", ".png"}
IMAGES |= {".ppm", ".tif", ".tiff", ".webp"}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def suffix_of(path: Path) -> str:
    """Return the suffix in lower case: for compressed text, the one before the compression's."""
    inner = Path(path.stem).suffix.lower()
    compressed = path.suffix.lower() in COMPRESSIONS and inner in TEXT
    return inner if compressed else path.suffix.lower()


def stem_of(path: Path) -> str:
    """Return the file's name without that suffix and what follows it."""
    return path.name[: path.name.lower().rindex(suffix_of(path))]
