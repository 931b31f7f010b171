"""What a worker finds of a study's code, packages and held-out rows."""

import hashlib
import platform
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.dataset import DataInfo, Split
from tithe.data.duplicates import row_hashes
from tithe.git_state import git_state
from tithe.records.provenance import RowsDigest, Software
from tithe.records.studies import Study
from tithe.seeding import derive_seed

BLOCK_VALUES = 2**22  # copied at a time
GAP = np.float32("nan")
_DISTRIBUTION = re.compile(r"([^-]+)-([^-]+?)(-py.+)?\.(dist|egg)-info")


def software_of(study: Study) -> Software:
    """This process's packages, and the commit of the code: as it is now if it is read in place."""
    git = git_state(Path(code)) if (code := study.plan["code"]) else study
    return Software(commit=git.commit, dirty=git.dirty, packages=installed_packages())


def installed_packages() -> dict[str, str]:
    """List versions by the names of metadata folders. Reading their files would delay every study."""
    found = {"python": platform.python_version()}
    for folder in sys.path:
        for path in Path(folder).glob("*-info"):
            if match := _DISTRIBUTION.fullmatch(path.name):
                found.setdefault(re.sub("[_.]+", "-", match[1]).lower(), match[2])
    return dict(sorted(found.items()))


def digest_rows(split: Split, info: DataInfo) -> RowsDigest:
    """Identify a split's rows, whatever numbers the training rows gave to classes and categories."""
    inputs, labels = split.examples.inputs, split.labels
    if info.task == "classification":
        labels = _name_hashes(info.class_names)[labels]
    labels = row_hashes(labels)
    size = max(BLOCK_VALUES // max(inputs[0].size, 1), 1)
    categories = [_name_hashes(each["categories"]) if "categories" in each else None for each in info.columns]

    def comparable(block: NDArray[Any]) -> NDArray[Any]:
        if info.kind == "text":
            return np.asarray(block + 1)  # padding, whose length is the source's, then counts for nothing
        if not info.columns:
            return block
        gaps = np.isnan(block)
        cells = np.where(gaps, GAP, block).astype(np.float32).view(np.uint32)
        for column, names in enumerate(categories):
            if names is not None:
                known = ~gaps[:, column]
                cells[known, column] = names[block[known, column].astype(np.int64)]
        return np.ascontiguousarray(cells[:, np.argsort([each["name"] for each in info.columns])])

    blocks = (inputs[split.rows[start : start + size]] for start in range(0, len(labels), size))
    hashes = np.concatenate([row_hashes(comparable(block)) for block in blocks])
    order = np.lexsort((labels, hashes))
    return RowsDigest(content=_digest(hashes[order], labels[order]), places=_digest(split.rows, labels))


def _name_hashes(names: Any) -> NDArray[np.uint32]:
    return np.array([derive_seed(str(name)) for name in names], np.uint32)


def _digest(*arrays: NDArray[Any]) -> str:
    return hashlib.sha256(b"".join(each.tobytes() for each in arrays)).hexdigest()[:16]
