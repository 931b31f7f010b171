"""Images in Parquet files, laid out as Hugging Face data sets are."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data.cells import Block, folded, listed
from tithe.data.dataset import Rules
from tithe.data.pictures import decode, picture_layout
from tithe.data.readers import parquet, table_files
from tithe.data.readers.header import Wanted
from tithe.data.sources import Layout, Source
from tithe.errors import TitheError


def label_column(block: Block, label: str | None) -> str:
    """Return the label's column: the one named, or else the only one that is not images."""
    found = [
        name for name in block.names if folded(name) in ([folded(label)] if label else ["label", "labels"])
    ]
    found = found if label or found else list(block.names)
    if len(found) != 1:
        raise TitheError(f"{block.origin}: set data.label to the label column, one of {listed(block.names)}")
    return found[0]


def blocks(path: Path) -> Iterator[Block]:
    """Yield a file's blocks, with its image columns."""
    return table_files.blocks(partial(parquet.read, images=True), path, Wanted(()))


def layout(source: Source, files: Sequence[Path]) -> Layout:
    """Choose the layout that suits all the files' pictures."""
    return picture_layout(
        source, (each for path in files for block in blocks(path) for each in pictures(block))
    )


def pixels(block: Block, rows: NDArray[np.bool_] | slice, layout: Layout, rules: Rules) -> NDArray[Any]:
    """Decode the pictures in some of a block's rows."""
    encoded = pictures(block)
    chosen = (encoded[row] for row in np.arange(block.rows)[rows])
    return np.stack([decode(picture, layout, place, rules) for place, picture in chosen])


def pictures(block: Block) -> list[tuple[str, bytes]]:
    """Return each row's place and encoded picture."""
    columns = [at for at in range(len(block.names)) if parquet.holds_images(block.at(at).array.type)]
    if len(columns) != 1:
        raise TitheError(
            f"{block.origin} needs one image column, a struct with `bytes`, and has {len(columns)}"
        )
    images = block.at(columns[0]).array.to_pylist()
    return [(block.place(row), (image or {}).get("bytes") or b"") for row, image in enumerate(images)]
