"""Text as token ids, by a Hugging Face tokenizer. Training and `predict` share it."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.errors import TitheError

ABSENT = -1  # the raw id past a text's end
MAX_TOKENS = 512


class Tokenizer:
    """Turns texts into ids, and cuts off those that are too long for their model."""

    def __init__(self, backend: Any, padding: int) -> None:
        self._backend, self.padding = backend, padding
        self.tokens: int = backend.get_vocab_size()

    @classmethod
    def named(cls, name: str) -> "Tokenizer":
        """Load a tokenizer from the Hugging Face hub or a folder."""
        transformers = _library("transformers")
        try:
            loaded = transformers.AutoTokenizer.from_pretrained(name)
            backend = loaded.backend_tokenizer
        except Exception as error:  # the hub's errors have no common base
            cause = str(error).strip().partition("\n")[0]
            raise TitheError(
                f"data.tokenizer: {name} cannot be loaded as a fast tokenizer: {cause}"
            ) from None
        backend.no_padding()
        backend.enable_truncation(min(loaded.model_max_length, MAX_TOKENS))
        return cls(
            backend, loaded.pad_token_id if loaded.pad_token_id is not None else loaded.eos_token_id or 0
        )

    @classmethod
    def from_json(cls, text: str, padding: int) -> "Tokenizer":
        """Load what `to_json` returned."""
        return cls(_library("tokenizers").Tokenizer.from_str(text), padding)

    def to_json(self) -> str:
        """Return the tokenizer as a tokenizer.json."""
        return str(self._backend.to_str())

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's ids, of which there is at least one."""
        return [
            each.ids or [self.padding]
            for each in self._backend.encode_batch([each.strip() for each in texts])
        ]


def as_block_of_ids(rows: Sequence[Sequence[int]], width: int) -> NDArray[np.int32]:
    """Return the rows' ids, filled up with ABSENT."""
    block = np.full((len(rows), width), ABSENT, np.int32)
    for line, ids in zip(block, rows, strict=True):
        line[: len(ids)] = ids
    return block


def trimmed(block: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return rows of ids, padded no further than the longest."""
    return np.ascontiguousarray(block[:, : (block != ABSENT).sum(axis=1).max()])


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise TitheError(
            f"a text column needs the {name} package: `pip install tithe[transformers]`, "
            "or list it in `packages`"
        ) from None
