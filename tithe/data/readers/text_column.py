"""A table whose input is one column of text."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tithe.data.cells import Block, folded
from tithe.data.sources import Layout, Source
from tithe.data.tables import Table
from tithe.data.text import Tokenizer, as_block_of_ids
from tithe.errors import TitheError


class TextColumn:
    """Reads `data.text` through `data.tokenizer`."""

    def __init__(self, source: Source, head: Block, label: str) -> None:
        assert source.text
        assert source.tokenizer
        self._name = head.names[head.position(source.text)]
        if folded(self._name) == folded(label):
            raise TitheError(f"data.text and data.label are both {label}")
        self._tokenizer = Tokenizer.named(source.tokenizer)

    def notes(self, candidates: Sequence[str]) -> list[str]:
        """Name the columns that are left out for it."""
        others = [name for name in candidates if name != self._name]
        return [f"The column {name} is left out: the only input is {self._name}" for name in others]

    def layout(self, of_labels: Layout, tables: Iterable[Table]) -> Layout:
        """Return the layout, which is as wide as the longest text."""
        width = max(len(ids) for table in tables for block in table.blocks() for ids in self._distinct(block))
        tokens, padding = self._tokenizer.tokens, self._tokenizer.padding
        return replace(of_labels, kind="text", shape=(width,), dtype="int32", tokens=tokens, padding=padding)

    def inputs(self, block: Block, layout: Layout) -> NDArray[np.int32]:
        """Return a block's token ids."""
        return as_block_of_ids(self._distinct(block), layout.shape[0])[block.column(self._name).distinct[1]]

    def _distinct(self, block: Block) -> list[list[int]]:
        return self._tokenizer.ids(block.column(self._name).distinct[0].to_pylist())
