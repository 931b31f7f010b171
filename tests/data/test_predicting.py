"""A stored schema, applied to whatever `predict` is given."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tithe
from tests.bench import Bench
from tithe.errors import TitheError

ONE_TRIAL = {"model": "mlp", "search": {"space": {"hidden": 8}, "min_epochs": 1, "max_epochs": 1}}


def trained(engine, home, **data):
    bench = Bench(
        engine,
        home,
        data={key: str(each) if key == "source" else each for key, each in data.items()},
        **ONE_TRIAL,
    )
    assert bench.finish()[0].state == "succeeded"
    return tithe.load(bench.folder / "model")


def test_a_file_a_frame_and_dicts_predict_alike(engine, home, tmp_path):
    rng = np.random.default_rng(0)
    pd.DataFrame(
        {
            "floor": rng.choice(["1", "2", ""], 200),
            "zip": rng.choice(["01234", "99501", "007"], 200),
            "region": rng.choice(["NA", "EU", "None"], 200),
            "open": rng.choice(["TRUE", "FALSE", ""], 200),
            "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(999, size=200), "D")).astype(
                str
            ),
            "fee": [f"${each:,}" for each in rng.integers(5000, size=200)],
            "size": rng.normal(size=200).round(3) * 9,
            "label": rng.integers(2, size=200),
        }
    ).to_csv(path := tmp_path / "rows.csv", index=False)
    model = trained(engine, home, source=path, categorical=["floor", "zip"])
    expected, frame = model.probabilities(path), pd.read_csv(path)
    typed = pd.read_csv(path, parse_dates=["day"]).assign(
        fee=frame.fee.str.replace(r"\D", "", regex=True).astype(int)
    )
    text = pd.read_csv(path, dtype=str, keep_default_na=False)
    forms = [frame, typed, text, typed.convert_dtypes(), typed.set_index("day"), pa.table(typed)]
    forms += [each.to_dict("records") for each in (frame, typed, text)]
    for inputs in [
        *forms,
        frame.drop(columns="label").to_numpy(),
        frame.iloc[:, ::-1].rename(columns=str.upper),
    ]:
        np.testing.assert_allclose(model.probabilities(inputs), expected, atol=1e-6)
    for row in range(9):
        np.testing.assert_allclose(model.probabilities(frame.iloc[row].to_dict()), expected[[row]], atol=1e-6)
    assert model.predict(frame[:0]).shape == (0,)


def test_a_number_is_read_as_in_training_whatever_stands_beside_it(engine, home, tmp_path):
    prices = [f"{each:,}".replace(",", ".") for each in [1_250_000, *range(200, 9000, 130)]]
    (tmp_path / "rows.data").write_text("".join(f"{each};{'ab'[at % 2]}\n" for at, each in enumerate(prices)))
    model = trained(engine, home, source=tmp_path / "rows.data", columns=["price", "label"], numeric="price")
    (tmp_path / "new.data").write_text("2.500\n1.234,5\n")
    for inputs in ([{"price": "2.500"}, {"price": 1234.5}], tmp_path / "new.data"):
        assert next(model.encode(inputs)).tolist() == [[2500], [1234.5]]
    with pytest.raises(TitheError, match=r"row 1: price has ',' for its decimal mark"):
        model.predict([{"price": "2.500"}, {"price": "1.5"}])
