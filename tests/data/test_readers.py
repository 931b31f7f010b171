"""What the reader of every table format must satisfy. A new format needs its line in WRITERS."""

import gzip

import numpy as np
import pandas as pd
import pytest

from tests.data_files import splits_of
from tithe.data.readers.header import Wanted
from tithe.data.readers.suffixes import TABLE_FORMATS
from tithe.data.readers.table_files import open_tables
from tithe.errors import TitheError

WRITERS = {
    "delimited": lambda frame, path: frame.to_csv(path, index=False),
    "json_lines": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "excel": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
}
TABLE = pd.DataFrame(
    {
        "weight": [np.nan if row % 9 == 4 else row * 1.25 - 20 for row in range(60)],
        "coat": ["Zürich grey", 'says "no", twice', "red"] * 20,
        "kind": ["cat", "dog"] * 30,
    }
)


@pytest.fixture(
    params=[(name, suffix) for name, each in TABLE_FORMATS.items() for suffix in each.suffixes], ids="".join
)
def file(request, tmp_path):
    name, suffix = request.param
    (folder := tmp_path / "pets").mkdir()
    WRITERS[name](TABLE, path := folder / f"table{suffix}")
    return path


def cells_of(path, column):
    blocks = open_tables([path], Wanted(["kind"]))[path].blocks()
    return [block.column(column).text(row) for block in blocks for row in range(block.rows)]


def test_what_was_written_is_read_back(file):
    assert (cells_of(file, "coat"), cells_of(file, "kind")) == (list(TABLE.coat), list(TABLE.kind))
    np.testing.assert_array_equal([float(cell or "nan") for cell in cells_of(file, "weight")], TABLE.weight)


def test_a_folder_that_holds_it_is_a_source(file, tmp_path):
    splits = splits_of(file.parent, tmp_path, label="kind")
    np.testing.assert_array_equal(splits.train.examples.inputs[:, 0], TABLE.weight)
    assert splits.info.class_names == ("cat", "dog")


def test_a_damaged_file_is_named(file):
    file.write_bytes(bytes(range(128, 256)))
    with pytest.raises(TitheError, match=file.name):
        cells_of(file, "kind")


@pytest.mark.parametrize("name", [name for name, each in TABLE_FORMATS.items() if each.is_text])
def test_text_may_be_compressed(name, tmp_path):
    WRITERS[name](TABLE, plain := tmp_path / f"table{TABLE_FORMATS[name].suffixes[0]}")
    (packed := tmp_path / f"{plain.name}.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert cells_of(packed, "coat") == list(TABLE.coat)
