"""CIFAR-10, CIFAR-100 and ImageNet16-120, from their publishers' Python batches."""

import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from tithe.data.arrays import from_memory
from tithe.data.dataset import Examples
from tithe.data.readers.download import download
from tithe.data.readers.pickles import read_batch
from tithe.data.sources import Decoded, Source
from tithe.errors import TitheError


@dataclass(frozen=True)
class BatchSet:
    """A set that is published as pickled batches."""

    folder: str
    batches: list[str]  # the last holds the test rows
    side: int
    labels: range  # those that belong to the set, out of all_labels
    all_labels: range
    label_key: str = "labels"
    url: str | None = None
    md5: str = ""


BATCH_SETS = {
    "cifar10": BatchSet(
        folder="cifar-10-batches-py",
        batches=[*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"],
        side=32,
        labels=range(10),
        all_labels=range(10),
        url="https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
        md5="c58f30108f718f92721af3b95e74349a",
    ),
    "cifar100": BatchSet(
        folder="cifar-100-python",
        batches=["train", "test"],
        side=32,
        labels=range(100),
        all_labels=range(100),
        label_key="fine_labels",
        url="https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
        md5="eb9058c3a382ffc7106e4002c42a8d85",
    ),
    "imagenet16-120": BatchSet(
        folder="ImageNet16",
        batches=[*(f"train_data_batch_{number}" for number in range(1, 11)), "val_data"],
        side=16,
        labels=range(1, 121),
        all_labels=range(1, 1001),
    ),
}


def locate(source: Source) -> list[Path]:
    """Return the unpacked batches, or the one archive."""
    published, root = BATCH_SETS[source.name], source.root
    for folder in (root / published.folder, root / source.name / published.folder, root / source.name, root):
        missing = [name for name in published.batches if not (folder / name).is_file()]
        if not missing:
            return [folder / name for name in published.batches]
        if len(missing) < len(published.batches):
            raise TitheError(
                f"data.root: {folder} has some files of {source.name}, but not {', '.join(missing)}"
            )
    if published.url is None:
        raise TitheError(
            f"{source.name} is not in {root}, and ImageNet's terms do not allow downloading it for you. "
            f"Set data.root to the folder with {published.batches[0]} and {published.batches[-1]}"
        )
    archive = root / published.url.rpartition("/")[2]
    return [archive if archive.is_file() else download(published.url, published.md5, root / source.name)]


def read(source: Source, files: list[Path]) -> Decoded:
    """Decode the set's batches."""
    published, batches = BATCH_SETS[source.name], {}
    place = files[0]
    try:
        for place, file in _opened(files, published):
            batches[place.name] = _images(file, published)
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
        raise TitheError(f"{place} cannot be read as {source.name}: {error}") from None
    if missing := [name for name in published.batches if name not in batches]:
        raise TitheError(f"{files[0]} lacks {', '.join(missing)}")
    *fitting, test = (batches[name] for name in published.batches)
    pixels = np.concatenate([batch.inputs for batch in fitting])
    labels = np.concatenate([batch.labels for batch in fitting])
    return from_memory(source, train=Examples(pixels, labels), test=test)


def _opened(files: list[Path], published: BatchSet) -> Iterator[tuple[Path, IO[bytes]]]:
    if len(files) > 1:
        for path in files:
            with path.open("rb") as file:
                yield path, file
        return
    with tarfile.open(files[0]) as archive:  # read in place: nothing is unpacked
        for member in archive:
            name = PurePosixPath(member.name).name
            if member.isfile() and name in published.batches and (content := archive.extractfile(member)):
                yield files[0] / name, content


def _images(file: IO[bytes], published: BatchSet) -> Examples:
    flat, labels = read_batch(file, published.label_key)
    if flat.shape != (len(labels), 3 * published.side**2) or labels.ndim != 1:
        raise ValueError(f"it has {labels.size} labels and pixels of shape {flat.shape}")
    if len(strays := labels[~np.isin(labels, published.all_labels)]):
        raise ValueError(f"it has the label {strays[0]}")
    kept = np.isin(labels, published.labels)
    pixels = flat[kept].reshape(-1, 3, published.side, published.side).transpose(0, 2, 3, 1)
    return Examples(np.ascontiguousarray(pixels), labels[kept] - published.labels.start)
