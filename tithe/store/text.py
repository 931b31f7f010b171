"""Makes any text fit to be stored and served."""

import json
from typing import Any

from tithe.masking import mask


def encodable(text: str) -> str:
    """Replace lone surrogates, which come from file names that are not UTF-8."""
    return text.encode(errors="replace").decode()


def storable(text: str | None) -> str | None:
    """Mask an error or a status, which may quote anything, and drop NULs, which PostgreSQL refuses."""
    return text and encodable(mask(text.replace("\0", "")))


def is_servable(value: Any) -> bool:
    """Whether a value's JSON holds no lone surrogate, and no number that only Python's JSON has."""
    try:
        return bool(json.dumps(value, ensure_ascii=False, allow_nan=False).encode())
    except ValueError:
        return False


def load_json(stored: str | bytes) -> Any:
    """Parse a JSON column, without the lone surrogates that no response could hold."""
    text = stored if isinstance(stored, str) else stored.decode()
    value = json.loads(text)
    return json.loads(encodable(json.dumps(value, ensure_ascii=False))) if "\\ud" in text else value
