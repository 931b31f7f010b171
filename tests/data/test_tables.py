"""Tables, clean and as people save them."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.data_files import splits_of
from tithe.data.cells import Cells
from tithe.data.device import DeviceData
from tithe.data.preparation import preparation
from tithe.data.readers import table_files
from tithe.errors import TitheError

HEADER = ["size", "colour", "price", "kind"]
ROWS = [
    [
        f"{row * 37.5:.2f}" if row % 7 else "",
        ["red", "green", ""][row % 3],
        str(1000 + row**3),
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
        (text(header=["a", "b", "c", "d"]), "no column named kind.*a, b, c, d"),
        (text(header=["a", "A", "c", "kind"]), "2 columns named 'a'"),
        (text(header=["a", "", "c", "kind"]), "column 2 has values but no name"),
        (text().encode("utf-16"), "not UTF-8"),
        (text([]), "has no rows"),
        ("", "is empty"),
        (changed(3, 2, "10²"), "line 5: price holds numbers, but '10²' is not one"),
        (changed(3, 0, '"3,5"'), "line 5: size has '.' for its decimal mark.*data.decimal"),
        (changed(3, 3, "NA"), "line 5: the label is missing.*if that is a class, rename it"),
        (changed(1, 1, '"dark\nred"') + "x,red,5,cat\n", "line 43: size holds numbers"),
        (text() + "1,red,5,TOTAL\n", "line 42 holds 'TOTAL'"),
        (text([*([*row[:3], "2.5"] for row in ROWS), ["1", "", "5", "100"]]), "line 42 has the sum of kind"),
        (
            text([[*row[:3], f"{at}.5k" if at % 9 else "300"] for at, row in enumerate(ROWS)]),
            "line 2: kind holds",
        ),
        (
            text([[*row[:3], "due" if at % 3 else f"{at}.5"] for at, row in enumerate(ROWS * 2)]),
            "line 3: kind",
        ),
        (text(header=["size", "is_train", "price", "kind"]), "is_train seems to give each row's split"),
        (text() + "Total,,5,cat\n", "line 42 begins 'Total'"),
        (text() + ",Grand total:,5,cat\n\n", "line 42 begins 'Grand total:'"),
        (
            text([[*row[:3], "oops" if at == 9 else f"{at}.5"] for at, row in enumerate(ROWS)]),
            "line 11: kind holds",
        ),
        (
            text([[*row[:3], "oops" if at == 9 else f"{at % 2}"] for at, row in enumerate(ROWS)]),
            "line 11.*data.task",
        ),
        (
            text([[*row[:3], f"{at}.5" if at else "999999999"] for at, row in enumerate(ROWS)]),
            "such as 999999999",
        ),
        ("x;kind\n" + "1.234;cat\n850;dog\n" * 9, "point of 1.234 may mark.*data.decimal"),
        ("x,kind\n" + "01/02/2024,cat\n03/04/2024,dog\n" * 9, "01/02/2024 may have.*data.day_first"),
        ("x,kind\n" + "13/02/2024,cat\n" * 9 + "02/13/2024,dog\n", "line 11: in x, '02/13/2024'"),
        ("x,kind\n" + "2024-02-13,cat\n" * 9 + "2024-02-30,dog\n", "line 11: x holds dates"),
        (
            text([[*row[:2], f"{'$€'[at == 5]}{row[2]}", row[3]] for at, row in enumerate(ROWS)]),
            "line 7: price",
        ),
        ("x\tkind\n" + "1,234\tcat\n2,500\tdog\n" * 9, "comma of 1,234 may mark decimals or thousands"),
        (
            "name,kind\n" + "".join(f"n{row},{row % 2}\n" for row in range(200)),
            "no columns to learn from.*name is left out",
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
        (["1.1", "1.10"], "classification", ("1.1", "1.10")),
        (["01", "1"], "classification", ("01", "1")),
        (["NA", "EU"], "classification", ("EU", "NA")),
        (["None", "Mild"], "classification", ("Mild", "None")),
        (["3G", "4G"], "classification", ("3G", "4G")),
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
    assert len(splits.guide.rows) + len(splits.validation.rows) == 8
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


def written(frame, path):
    """Save a table in the format that its name says."""
    suffix = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    elif suffix == "xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"About": ["Pets of 2026"]}).to_excel(book, sheet_name="Notes", index=False)
            frame.to_excel(book, startrow=2, startcol=1, index=False)
    else:
        (frame.to_parquet if suffix == "parquet" else frame.to_csv)(path, index=False)
    return path


def pets():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "weight": np.where(rng.random(60) < 0.1, np.nan, rng.normal(size=60).round(3) * 1000),
            "born": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(3000, size=60) * 12, "h"),
            "coat": rng.choice(["Zürich grey", 'says "no", twice', "two\nlines, a, b, c, d, e", None], 60),
            "tame": rng.random(60) < 0.5,
            "kind": rng.integers(3, size=60),
        }
    )


@pytest.mark.parametrize("name", ["t.csv", "t.CSV.gz", "t.jsonl", "t.jsonl.gz", "t.xlsx", "t.parquet"])
@pytest.mark.parametrize("kept_bytes", [0, 2**28])
def test_every_format_gives_the_values_that_were_written(tmp_path, monkeypatch, name, kept_bytes):
    monkeypatch.setattr(table_files, "KEPT_BYTES", kept_bytes)
    frame = pets()
    splits = splits_of(written(frame, tmp_path / name), tmp_path, label="kind")
    weight, born, coat, tame = splits.train.examples.inputs.T
    np.testing.assert_allclose(weight, frame.weight)
    assert pd.to_datetime(born, unit="s").tolist() == frame.born.tolist()
    assert [splits.info.columns[2]["categories"][int(code)] for code in coat] == list(
        frame.coat.fillna("").str.lower()
    )
    assert (tame.tolist(), splits.train.examples.labels.tolist()) == (
        frame.tame.tolist(),
        frame.kind.tolist(),
    )
    assert splits.info.class_names == (0, 1, 2)


@given(
    amounts=st.lists(st.decimals(-(10**10), 10**10, places=2), min_size=1, max_size=9),
    marks=st.sampled_from([",.", ".,", " ,", "'.", "\N{NARROW NO-BREAK SPACE},"]),
    negative=st.sampled_from(["-{}", "({})", "{}-", "\N{MINUS SIGN}{}"]),
    unit=st.sampled_from([("{}", ""), ("${}", "$"), ("{} €", "€"), ("CHF {}", "chf"), ("{} kg", "kg")]),
)
def test_an_amount_in_any_style_reads_back(amounts, marks, negative, unit):
    def spelled(amount):
        digits = unit[0].format(f"{abs(amount):,}".translate(str.maketrans(",.", marks)))
        return negative.format(digits) if amount < 0 else digits

    numerals = Cells.of(list(map(spelled, amounts))).numerals
    assert list(numerals.proofs) == [marks[1]]
    assert numerals.under(marks[1], unit[1]).tolist() == list(map(float, amounts))


@given(
    moments=st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=5),
    day=st.sampled_from(
        ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%-m/%-d/%y", "%d %b %Y", "%B %-d, %Y", "%d-%b-%Y"]
    ),
    clock=st.sampled_from(["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %H:%M:%S+00:00"]),
)
def test_a_date_in_any_style_reads_back(moments, day, clock):
    cells = [each.strftime(day + clock) for each in moments]
    expected = [datetime.strptime(each, (day + clock).replace("%-", "%")) for each in cells]
    seconds = Cells.of(cells).dates.under("month-first" if day.startswith("%-m") else "day-first")
    assert pd.to_datetime(seconds, unit="s").tolist() == expected


@pytest.mark.parametrize("first", ["Y", "N"])
def test_a_row_of_data_is_never_taken_for_the_header(tmp_path, first):
    rows = f"0,1.5,2,{first}\n1,3.5,4,{'N' if first == 'Y' else 'Y'}\n" + "2,1.1,3,N\n" * 9
    with pytest.raises(TitheError, match="its columns are a, b, churned"):
        loaded(tmp_path, ",a,b,churned\n" + rows, label=None)


@pytest.mark.parametrize(("header", "classes"), [("a,spam", ["spam", "ham"]), ("a,y", "yn"), ("0,1", "01")])
def test_a_class_may_share_its_columns_name(tmp_path, header, classes):
    rows = "".join(f"{row // 2 / 7:g},{classes[row % 2]}\n" for row in range(40))
    assert len(loaded(tmp_path, f"{header}\n{rows}", label=header[2:]).train.examples.labels) == 40


def test_a_label_in_json_stays_as_written(tmp_path):
    lines = "".join(
        f'{{"a": {row / 7}, "b": "\\ud800", "kind": 1.1{"0" * (row % 2)}}}\n' for row in range(40)
    )
    assert loaded(tmp_path, lines, "t.jsonl").info.class_names == ("1.1", "1.10")


def test_a_table_without_a_header_is_named_by_the_spec(tmp_path):
    rows = text(ROWS[1:], ROWS[0])
    with pytest.raises(TitheError, match=r"data\.columns"):
        loaded(tmp_path, rows)
    with pytest.raises(TitheError, match=r"has 4 columns, but data\.columns names 2"):
        loaded(tmp_path, rows, columns=("a", "kind"))
    for content in (rows, "|1x3 Title\n" + rows, text()):
        named = loaded(tmp_path, content, "pets.data", columns=tuple(HEADER))
        assert meaning(named) == meaning(loaded(tmp_path, text()))


@pytest.mark.parametrize(("form", "values"), [("${:,}", 1000), ("{}%", 1), ("{} kg", 1)])
def test_a_target_with_a_unit_is_an_amount(tmp_path, form, values):
    splits = loaded(
        tmp_path, text([[*row[:3], f'"{form.format(at * values)}"'] for at, row in enumerate(ROWS)])
    )
    assert splits.train.examples.labels.tolist() == [at * values for at in range(40)]


@pytest.mark.parametrize(
    ("training", "options", "test", "expected"),
    [
        (["1.250.000", "850"], {}, ["2.500", "3.000"], [2500, 3000]),
        (["1.250", "850"], {"decimal": ","}, ["2.500", "3.000"], [2500, 3000]),
        (["1.5", "850"], {}, ["2.500", "3,000"], [2.5, 3000]),
        (["1.5", "850"], {}, ["2,5", "3,125"], [2.5, 3.125]),
        (["13/01/1970", "01/02/1970"], {}, ["02/01/1970", "03/01/1970"], [86_400, 172_800]),
        (["01/03/1970", "01/02/1970"], {"day_first": False}, ["01/02/1970", "01/03/1970"], [86_400, 172_800]),
    ],
)
def test_the_main_sources_formats_hold_for_another_file(tmp_path, training, options, test, expected):
    def table(cells, copies):
        return text(
            [[cell, kind] for cell, kind in zip(cells, "ab", strict=True)] * copies, ["x", "kind"], ";"
        )

    (tmp_path / "later.csv").write_text(table(test, 1))
    splits = loaded(tmp_path, table(training, 20), test=tmp_path / "later.csv", **options)
    assert splits.test.examples.inputs[:, 0].tolist() == expected


ORDER = np.random.default_rng(0).permutation(200)


@pytest.mark.parametrize(
    ("name", "values", "is_input"),
    [
        ("CustomerNumber", np.arange(10_001, 10_201), False),
        ("instant", np.arange(200) * 7 + ORDER % 5, False),
        ("x", 5000 + ORDER, False),
        ("account", ORDER**3 + 10**9, False),
        ("orderID", ORDER**3, False),
        ("tag", [f"C-{each}" for each in ORDER], False),
        ("z", np.arange(200) % 100, False),
        ("price_index", ORDER**2 % 307, True),
        ("season", ["2010-11", "2011-12", "2012-13", "2009-10"] * 50, True),
        ("until", ["2024-01-31", "9999-12-31"] * 100, True),
        ("population", np.arange(200) ** 3, True),
        ("salary", ORDER**2 + 20_000, True),
        ("number of rooms", ORDER % 9, True),
        ("year", np.arange(1820, 2020), True),
        ("stamp", 1_700_000_000 + np.arange(200), True),
        ("store_id", ORDER % 30, True),
        ("children", ["0", "1", "2", "3+"] * 50, True),
    ],
)
def test_identifiers_are_left_out_and_the_result_says_so(tmp_path, name, values, is_input):
    frame = pd.DataFrame({name: values, "noise": ORDER / 7, "label": ["no"] * 100 + ["yes"] * 100})
    splits = splits_of(written(frame, tmp_path / "t.csv"), tmp_path)
    assert [column["name"] for column in splits.info.columns] == [name, "noise"][not is_input :]
    assert any(name in note for note in splits.notes) != is_input
    if frame[name].dtype.kind == "i":
        assert splits_of(tmp_path / "t.csv", tmp_path, numeric=(name,)).info.columns[0]["name"] == name


def prepared(splits):
    return preparation(splits.info)(torch.from_numpy(splits.train.examples.inputs.copy())).numpy()


@pytest.mark.parametrize("share", [0.005, 0.2])
@pytest.mark.parametrize("zeros", [0, 0.9])
def test_outliers_neither_flatten_a_column_nor_stay_far_out(tmp_path, share, zeros):
    rng = np.random.default_rng(0)
    clean = rng.normal(size=2000) * (rng.random(2000) >= zeros)
    far = (rng.random(2000) < share) & (clean != 0)
    frame = pd.DataFrame({"x": np.where(far, 999_999_999, clean), "z": rng.random(2000), "label": clean > 0})
    scaled = prepared(splits_of(written(frame, tmp_path / "t.csv"), tmp_path))[:, 0]
    assert scaled[~far].std() == pytest.approx(1, abs=0.15)
    assert scaled[~far].max() < scaled[far].min() < 20


@pytest.mark.parametrize("name", ["t.csv", "t.npz"])
def test_unix_times_keep_their_seconds(tmp_path, name):
    times, labels = 1_700_000_000 + ORDER, ORDER % 2
    np.savez(tmp_path / "t.npz", x=times[:, None], y=labels)
    written(pd.DataFrame({"time": times, "label": labels}), tmp_path / "t.csv")
    assert (
        np.argsort(prepared(splits_of(tmp_path / name, tmp_path))[:, 0]).tolist()
        == np.argsort(times).tolist()
    )


def test_dates_give_the_day_of_the_week(tmp_path):
    days = pd.date_range("2024-01-01", periods=70)
    splits = splits_of(
        written(pd.DataFrame({"day": days, "label": ORDER[:70] % 2}), tmp_path / "t.csv"), tmp_path
    )
    trend, *cycle = prepared(splits).T
    assert (np.diff(trend) > 0).all()
    np.testing.assert_allclose(np.array(cycle)[:, :7], np.array(cycle)[:, 7:14], atol=1e-5)
    assert len(np.unique(np.array(cycle)[:, :7].round(3), axis=1).T) == 7
