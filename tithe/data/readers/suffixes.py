"""Which reader takes which file."""

from pathlib import Path

# Text under these suffixes is as often something else, so in a folder it counts only if named for a split.
LOOSE_TEXT = {".txt", ".data", ".dat", ".train", ".test"}
TABLES = dict.fromkeys([".csv", ".tsv", *LOOSE_TEXT], "delimited")
TABLES |= {".parquet": "parquet", ".jsonl": "json_lines", ".ndjson": "json_lines", ".xlsx": "excel"}
IMAGES = {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pgm", ".png"}
IMAGES |= {".ppm", ".tif", ".tiff", ".webp"}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def suffix_of(path: Path) -> str:
    """In lower case, and for compressed text the one before the compression's."""
    inner = Path(path.stem).suffix.lower()
    compressed = path.suffix.lower() in COMPRESSIONS and TABLES.get(inner) in ("delimited", "json_lines")
    return inner if compressed else path.suffix.lower()


def stem_of(path: Path) -> str:
    return path.name[: path.name.lower().rindex(suffix_of(path))]
