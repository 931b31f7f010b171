"""Tables, clean and as people save them."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.data_files import splits_of
from tithe.data.device import DeviceData
from tithe.errors import TitheError

HEADER = ["size", "colour", "price", "kind"]
ROWS = [
    [
        f"{row * 37.5:.2f}" if row % 7 else "",
        ["red", "green", ""][row % 3],
        str(1000 + row),
        ["cat", "dog"][row % 2],
    ]
    for row in range(40)
]


def text(rows=ROWS, header=HEADER, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in [header, *rows])


def loaded(tmp_path, content, name="table.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return splits_of(tmp_path / name, tmp_path, **{"label": "kind"} | options)


def meaning(splits):
    examples = splits.train.examples
    return np.nan_to_num(examples.inputs, nan=-1).tolist(), examples.labels.tolist(), splits.info.class_names


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    separator=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    above=st.sampled_from(
        ["", "\ufeff", "\n\n", "Pets, kind\n", "Kind\n,,,\n", "sep=;\n", "\ufeffExport of 2026\n\n"]
    ),
    case=st.sampled_from([str, str.upper, str.title]),
    cell=st.sampled_from(["{}", " {} ", '"{}"']),
    gap=st.sampled_from(["", "NaN", "n/a"]),
    extras=st.sets(
        st.sampled_from(["comma", "thousands", "spaces", "blank rows", "index", "trailing separator"])
    ),
)
def test_however_it_is_saved_a_table_means_the_same(tmp_path, separator, end, above, case, cell, gap, extras):
    def number(value):
        value = f"{float(value):,}".removesuffix(".0") if value and "thousands" in extras else value
        value = value.translate(str.maketrans(".,", ",.")) if "comma" in extras else value
        value = (
            value.replace("." if "comma" in extras else ",", "\N{NO-BREAK SPACE}")
            if "spaces" in extras
            else value
        )
        return f'"{value}"' if separator in value else cell.format(value or gap)

    rows = [
        [number(size), cell.format(case(colour) or gap), number(price), cell.format(kind)]
        for size, colour, price, kind in ROWS
    ]
    rows = [[cell.format(case(name)) for name in HEADER], *rows]
    rows = (
        [[str(place - 1) if place else "", *row] for place, row in enumerate(rows)]
        if "index" in extras
        else rows
    )
    rows = [[*row, ""] for row in rows] if "trailing separator" in extras else rows
    rows = [*rows[:5], [], [""] * 4, *rows[5:], [" "]] if "blank rows" in extras else rows
    saved = above.replace("\n", end) + text(rows[1:], rows[0], separator, end)
    assert meaning(loaded(tmp_path, saved, "saved.csv")) == meaning(loaded(tmp_path, text()))


def test_parquet_means_the_same_as_text(tmp_path):
    clean = loaded(tmp_path, text())
    pd.read_csv(tmp_path / "table.csv").astype({"colour": "category"}).to_parquet(tmp_path / "table.parquet")
    assert meaning(splits_of(tmp_path / "table.parquet", tmp_path, label="Kind")) == meaning(clean)


def changed(row, column, value):
    rows = [list(each) for each in ROWS]
    rows[row][column] = value
    return text(rows)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (changed(3, 3, ""), "line 5: the label is missing"),
        (changed(3, 3, "NaN"), "line 5: the label is missing"),
        (changed(3, 3, "Cat"), "'Cat' and 'cat', which differ only in case"),
        (changed(3, 2, "12 kg"), "line 5: price holds numbers, but '12 kg' is not one"),
        (changed(3, 2, "1e99"), "line 5: price is infinite"),
        (changed(3, 2, "1,2"), "line 5: 5 values, where the header names 4"),
        (changed(3, 3, '"dog'), "line 5: a quotation mark is not closed"),
        (text() + "1,red\n", "line 42: 2 values"),
        (text() + text(), "line 42 repeats the header"),
        (text(header=["a", "b", "c", "d"]), "no column named kind.*a,b,c,d"),
        (text(header=["a", "A", "c", "kind"]), "2 columns named 'a'"),
        (text(header=["a", "", "c", "kind"]), "column 2 has values but no name"),
        (text().encode("utf-16"), "not UTF-8"),
        (text([]), "has no rows"),
        ("", "is empty"),
        (text([[*row[:2], f"${row[2]}", row[3]] for row in ROWS]), "price seems to hold amounts"),
        ("x\tkind\n" + "1,234\tcat\n2,500\tdog\n" * 9, "comma of 1,234 may mark decimals or thousands"),
        (
            "name,kind\n" + "".join(f"n{row},{row % 2}\n" for row in range(200)),
            "name has too many.*data.ignore",
        ),
        ("x,kind\n" + "".join(f"1,{row}\n" for row in range(200)), "Set data.task"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_faulty_table_is_refused_with_the_place_and_cause(tmp_path, content, cause):
    with pytest.raises(TitheError, match=cause):
        loaded(tmp_path, content)


@pytest.mark.parametrize(
    ("labels", "task", "names"),
    [
        (["-1", "70"], "classification", (-1, 70)),
        (["1.0", "0"], "classification", (0, 1)),
        (["0.5", "2"], "regression", ()),
    ],
)
def test_the_labels_decide_the_task(tmp_path, labels, task, names):
    info = loaded(tmp_path, text([[*row[:3], labels[place % 2]] for place, row in enumerate(ROWS)])).info
    assert (info.task, info.class_names) == (task, names)


def test_scaling_is_fitted_to_the_training_rows_and_gaps_are_flagged(tmp_path):
    splits = loaded(tmp_path, text(), categorical=("PRICE",), ignore=("colour",))
    sizes = splits.train.examples.inputs[splits.train.rows, 0]
    assert splits.info.columns[0]["mean"] == pytest.approx(np.nanmean(sizes))
    assert splits.info.columns[0]["mean"] != pytest.approx(np.nanmean(splits.train.examples.inputs[:, 0]))
    inputs, _ = next(DeviceData(splits, torch.device("cpu")).train.batches(np.arange(len(sizes)), 99))
    assert inputs.shape[1:] == splits.info.shape == (1 + 1 + 40,)
    assert inputs[:, 1].tolist() == np.isnan(sizes).tolist()
    assert inputs[~np.isnan(sizes), 0].std(correction=0) == pytest.approx(1)


def test_a_separate_validation_source_is_read_like_the_main_one(tmp_path):
    trusted = [[kind.upper(), price, "blue", size] for size, _, price, kind in ROWS[:8]]
    (tmp_path / "trusted.csv").write_text(text(trusted, ["Kind", "price", "colour", "size"], ";"))
    splits = loaded(tmp_path, text(), validation=str(tmp_path / "trusted.csv"))
    assert [len(each.rows) for each in (splits.train, splits.guide, splits.validation, splits.test)] == [
        32,
        4,
        4,
        8,
    ]
    assert splits.guide.examples.labels.tolist() == [0, 1] * 4
    np.testing.assert_array_equal(splits.guide.examples.inputs[1], [37.5, np.nan, 1001])
    for content, cause in [
        (text(header=["x", *HEADER[1:]]), "no column 'size'"),
        (changed(0, 3, "eel"), "'eel'"),
        (text(), "different rows"),
    ]:
        (tmp_path / "trusted.csv").write_text(content)
        with pytest.raises(TitheError, match=cause):
            splits_of(
                tmp_path / "table.csv", tmp_path, label="kind", validation=str(tmp_path / "trusted.csv")
            )
