"""Downloading a built-in set's files."""

from pathlib import Path

from tithe.errors import TitheError


def download(url: str, md5: str, folder: Path) -> Path:
    """Download a file. It appears in the folder only once its checksum has matched."""
    import pooch

    name = url.rpartition("/")[2]
    try:
        return Path(pooch.retrieve(url, f"md5:{md5}", name, folder))
    except (OSError, ValueError) as error:
        raise TitheError(
            f"{name} is not in {folder} and could not be downloaded. "
            f"Set data.root to a folder that has the data set. The cause: {error}"
        ) from error
