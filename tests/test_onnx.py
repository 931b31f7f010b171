"""ONNX exports, run by onnxruntime."""

import json
import sys
import unicodedata
from dataclasses import replace

import numpy as np
import onnx_ir as ir
import pandas as pd
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn
from typer.testing import CliRunner

import tithe
from tests.bench import Bench
from tests.workers import nets
from tithe.cli.app import app
from tithe.data import legacy
from tithe.data.cells import CATEGORY_GAPS, Cells
from tithe.data.dataset import DataInfo, Rules
from tithe.errors import TitheError
from tithe.models.pipeline import Pipeline
from tithe.onnx_export.names import take_columns
from tithe.onnx_export.writing import onnxruntime  # with its telemetry off
from tithe.predictor import Predictor
from tithe.service.controller import running_controller
from tithe.settings import Settings

ONE_TRIAL = {"space": {"lr": 0.01}, "min_epochs": 1, "max_epochs": 1}
PHOTOS = DataInfo((3, 4, 5), 3, (0.2, 0.4, 0.6), (0.1, 0.2, 0.3), class_names=(10, 20, 30))


@pytest.fixture
def export(home):
    """`tithe export --onnx`, with a service to ask."""
    with running_controller(Settings(home=home.root), "token", launching=False) as controller:
        variables = {"TITHE_HOME": str(home.root), "TITHE_URL": controller.url, "TITHE_TOKEN": "token"}
        yield lambda *arguments: CliRunner().invoke(
            app, ["export", *map(str, arguments), "--onnx", "--json"], env=variables, catch_exceptions=False
        )


def predictor(model, info, raw_shape):
    return Predictor(Pipeline(model, info).eval(), info, {}, raw_shape)


def test_a_tables_own_cells_give_what_predict_gives(engine, home, tmp_path, export):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "Home town": rng.choice(np.array(["Zürich", "Ростов-на-Дону", "a.b|c", None]), 300),
            "floor": rng.choice([1, 2, np.nan], 300),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(9999, size=300), "h"),
            "linear": np.where(rng.random(300) < 0.1, np.nan, rng.lognormal(size=300)),  # as a node is named
        }
    )
    frame.assign(label=np.where(frame.linear > 2, "größer", "less")).to_csv(tmp_path / "a.csv", index=False)
    data = {"source": str(tmp_path / "a.csv"), "categorical": ["floor"]}
    study, _ = Bench(engine, home, data=data, model="mlp", objective="f1", search=ONE_TRIAL).finish()
    assert str(tmp_path / "out/model.onnx") in json.loads(export(study.id, tmp_path / "out").stdout)["files"]

    frame.loc[:3, "Home town"] = [" ZÜRICH ", "N/A", "axb", "Bern"]
    frame.loc[:1, "linear"] = [1e6, -1e6]
    inputs = {name: frame[name].to_numpy(object) for name in ("Home town", "floor")}
    inputs |= {
        "linear": frame.linear.to_numpy(),
        "day": (frame.day - pd.Timestamp(0)).dt.total_seconds().to_numpy(),
    }
    model, session = tithe.load(tmp_path / "out"), onnxruntime.InferenceSession(tmp_path / "out/model.onnx")
    classes, probabilities = session.run(["prediction", "probabilities"], inputs)
    np.testing.assert_allclose(probabilities, model.probabilities(frame), atol=1e-5)
    assert classes.tolist() == model.predict(frame).tolist()
    assert classes.tolist() != np.array(model.classes)[probabilities.argmax(1)].tolist(), "it has a threshold"
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes
    assert b"/tithe/" not in (tmp_path / "out/model.onnx").read_bytes()


WORDS = st.text("aAsSſßσςΣéÉiIİK03-.,|\\( \t\n\u00a0\u2003\U00010400", max_size=4) | st.sampled_from(  # noqa: RUF001
    CATEGORY_GAPS.to_pylist()
)


@given(st.lists(WORDS, min_size=1, max_size=9), st.lists(WORDS, max_size=5), st.sampled_from(Rules))
@example([f"Town {number}" for number in range(999)] + ["7"], ["7.0", "7,0", "7.00"], Rules.CURRENT)
def test_a_cell_has_the_category_that_the_readers_give_it(seen, others, rules):
    def read(words):
        cells = Cells.of(words)
        found = legacy.categories(cells) if rules == Rules.LEGACY else cells.categories
        return found.take(cells.distinct[1]).to_pylist()

    categories = sorted(set(read(seen)))
    forms = (str, str.upper, str.lower, " {}\t".format, lambda word: unicodedata.normalize("NFD", word))
    words = [form(word) for word in seen + others for form in forms]
    node = ir.node("Identity", [rows := ir.val("rows", ir.DataType.FLOAT, ["n", 1])])
    graph = ir.Graph([rows], node.outputs, nodes=[node], opset_imports={"": 20}, name="codes")
    take_columns(
        graph,
        DataInfo((), 2, dtype="float32", columns=({"name": "a", "categories": categories},), rules=rules),
    )
    session = onnxruntime.InferenceSession(ir.to_proto(ir.Model(graph, ir_version=10)).SerializeToString())
    codes = {category: code for code, category in enumerate(categories)}
    assert session.run(None, {"a": np.array(words, object)})[0][:, 0].tolist() == [
        codes.get(each, -1) for each in read(words)
    ]


def test_raw_pixels_give_classes_in_batches_of_any_size(tmp_path):
    model = predictor(nn.Sequential(nn.Conv2d(3, 3, (4, 5)), nn.Flatten()), PHOTOS, (4, 5, 3))
    session = onnxruntime.InferenceSession(model.to_onnx(tmp_path / "model.onnx"))
    pixels = np.random.default_rng(0).integers(256, size=(70, 4, 5, 3), dtype=np.uint8)
    for rows in (pixels, pixels[:1]):
        classes, probabilities = session.run(None, {"inputs": rows})
        np.testing.assert_allclose(probabilities, model.probabilities(rows), atol=1e-5)
        assert classes.tolist() == model.predict(rows).tolist()


class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.values = nn.Embedding(9, 1)

    def forward(self, input_ids, attention_mask):
        return (self.values(input_ids)[..., 0] * attention_mask).sum(1)


def test_a_texts_ids_of_any_length_give_values_in_their_own_units(tmp_path):
    info = DataInfo(
        (), 1, kind="text", task="regression", dtype="int32", tokens=9, target_mean=500, target_std=20
    )
    path = predictor(words := Words(), info, (6,)).to_onnx(tmp_path / "model.onnx")
    ids = np.array([[3] * 40, [4] + [-1] * 39], np.int32)
    (found,) = onnxruntime.InferenceSession(path).run(None, {"inputs": ids})
    three, four = words.values.weight[3:5, 0].tolist()
    assert found == pytest.approx([500 + 800 * three, 500 + 20 * four], abs=0.01)


class Timid(nn.Flatten):
    def forward(self, inputs):
        return super().forward(inputs)[:, :3] / (1.1 if torch.compiler.is_exporting() else 1)


def test_a_file_that_fails_its_check_replaces_nothing(tmp_path):
    (path := tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(TitheError, match="onnxruntime gives other outputs"):
        predictor(Timid(), PHOTOS, (4, 5, 3)).to_onnx(path)
    with pytest.raises(TitheError, match="dicts or tuples"):
        predictor(Timid(), replace(PHOTOS, kind="structured"), ()).to_onnx(path)
    with pytest.raises(TitheError, match="cannot write"):
        predictor(Timid(), PHOTOS, (4, 5, 3)).to_onnx(tmp_path / "missing/model.onnx")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_a_refusal_names_its_cause_and_keeps_the_rest(engine, home, tmp_path, export, monkeypatch):
    study, _ = Bench(engine, home, model=f"{nets.__name__}:Untraceable", search=ONE_TRIAL).finish()
    with pytest.raises(TitheError, match=r"branches on the values of tensors.* The rest of the export is in"):
        export(study.id, tmp_path / "out")
    assert len(tithe.load(tmp_path / "out").classes) == 10
    with pytest.raises(TitheError, match="nothing to save as ONNX"):
        export(study.id, tmp_path / "none", "--no-model")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(TitheError, match=r"pip install 'tithe\[onnx\]'"):
        export(study.id, tmp_path / "none")
    assert not list(tmp_path.glob("none")) + list(tmp_path.glob("out/*onnx"))
