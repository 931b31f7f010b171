"""Writing rows as a CSV file that is safe to open in a spreadsheet."""

import csv
import io
from typing import Any

FORMULA_STARTS = ("=", "+", "-", "@")


def table_csv(rows: list[dict[str, Any]]) -> bytes:
    """Text is quoted, and a spreadsheet takes none of it for a formula."""
    names = list({name: None for row in rows for name in row})
    writer = csv.DictWriter(text := io.StringIO(), names, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS) else value
