"""MNIST and Fashion-MNIST: where their files are, and which set they hold."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from tithe.data.arrays import from_memory
from tithe.data.readers.download import download
from tithe.data.readers.idx import read_idx, read_images
from tithe.data.sources import Decoded, Source
from tithe.errors import TitheError

IDX_FILES = [
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
]


@dataclass(frozen=True)
class IdxSet:
    """A set that is published as four IDX files."""

    url: str
    md5: list[str]  # of the gzipped IDX_FILES, as published
    train_labels_sha256: str  # tells the sets apart, since their files have the same names
    torchvision_folder: str


IDX_SETS = {
    "mnist": IdxSet(
        url="https://ossci-datasets.s3.amazonaws.com/mnist/",
        md5=[
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ],
        train_labels_sha256="1feba77c54802fa5339a11837ea4b2866434b83314ec45192930f1df69120c13",
        torchvision_folder="MNIST/raw",
    ),
    "fashion-mnist": IdxSet(
        url="http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        md5=[
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ],
        train_labels_sha256="657fbd221bfc9f4198cc14b5619cc33ec57c58dd0e47af4d99d6650759e869a7",
        torchvision_folder="FashionMNIST/raw",
    ),
}


def locate(source: Source) -> list[Path]:
    """Return the set's files, downloaded if need be."""
    published, root = IDX_SETS[source.name], source.root
    downloads = root / source.name
    for folder in (downloads, root / published.torchvision_folder, root):
        found = [_plain_or_gzipped(folder / name) for name in IDX_FILES]
        missing = [path.name for path in found if not path.exists()]
        if not missing:
            _check_identity(source.name, found[1])
            return found
        if len(missing) < len(found) and folder != downloads:  # an interrupted download carries on
            raise TitheError(
                f"data.root: {folder} has some files of {source.name}, but not {', '.join(missing)}"
            )
    checked = zip(IDX_FILES, published.md5, strict=True)
    return [download(f"{published.url}{name}.gz", md5, downloads) for name, md5 in checked]


def read(source: Source, files: list[Path]) -> Decoded:
    """Decode the training and test images."""
    fitting, test = read_images(*files[:2]), read_images(*files[2:])
    if fitting.inputs.shape[1:] != test.inputs.shape[1:]:
        raise TitheError(f"{files[0]} and {files[2]} hold images of different sizes")
    return from_memory(source, train=fitting, test=test)


def _plain_or_gzipped(path: Path) -> Path:
    return path if path.is_file() else path.with_name(f"{path.name}.gz")


def _check_identity(source: str, train_labels: Path) -> None:
    digest = hashlib.sha256(read_idx(train_labels, 1).tobytes()).hexdigest()
    for name, other in IDX_SETS.items():
        if name != source and digest == other.train_labels_sha256:
            raise TitheError(f"data.root: {train_labels.parent} holds {name}, not {source}")
