"""The examples of text and of masks, at a small size."""

import itertools
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import tithe
from tests.bench import Bench
from tests.specs import ROOT, problems_of
from tests.workers.studies import succeeded
from tithe.data.text import Tokenizer
from tithe.errors import TitheError
from tithe.spec import read_document

SUBJECTS = {"card": "my new card", "transfer": "the transfer", "fee": "this extra fee"}
OPENINGS = ["Tell me about", "Hello, I would really like to ask somebody about", "Why", "Help, please:"]
ENDINGS = ["?", " today", " from last week, which worries me", ", thanks", " again", " in the app"]


def example(name, tmp_path, epochs):
    """The example's spec, with one short trial."""
    folder = shutil.copytree(ROOT / "examples" / name, tmp_path / name)
    spec = read_document((folder / "study.yaml").read_bytes())
    spec["search"] |= {"trials": 1, "min_epochs": 2, "max_epochs": 2}
    return folder, spec | {"code": str(folder), "final": {"top": 1, "epochs": epochs}}


def test_minilm_learns_from_a_csv_and_its_predictions_do_not_depend_on_padding(engine, home, tmp_path):
    folder, spec = example("banking77", tmp_path, epochs=4)
    code = folder / "intents.py"  # one of its six layers, since tracing each takes a second
    code.write_text(code.read_text().replace("add_pooling", "num_hidden_layers=1, add_pooling"))
    rows = itertools.product(OPENINGS, SUBJECTS, ENDINGS)
    frame = pd.DataFrame(
        [(f"{a} {SUBJECTS[kind]}{b}", kind) for a, kind, b in rows], columns=["text", "category"]
    )
    frame.to_csv(folder / "questions.csv", index=False)
    spec["data"] |= {"source": str(folder / "questions.csv"), "validation": 0.2}
    spec["search"]["space"] |= {"batch_size": 8}
    spec["subset"] = spec.get("subset", {}) | {"selector": "glister"}
    study = succeeded(bench := Bench(engine, home, **spec))
    assert (study.final.test_score, study.plan["subset"]["selector"]) == (1, "glister")

    model, texts = (
        tithe.load(bench.folder / "model"),
        ["Where is my card?", "a fee " * 400, "My transfer failed"],
    )
    assert isinstance(model.pipeline, torch.fx.GraphModule)  # which needs neither the code nor the hub
    assert model.predict(texts).tolist() == ["card", "fee", "transfer"]
    assert (model.predict(folder / "questions.csv") == model.predict(frame)).all()
    alone = model.probabilities(texts[0])
    np.testing.assert_allclose(model.probabilities(texts)[:1], alone, atol=1e-5)
    padded = np.pad(next(model.encode(texts[0])), [(0, 0), (0, 30)], constant_values=-1)
    np.testing.assert_allclose(model.pipeline(torch.tensor(padded)).softmax(1).detach(), alone, atol=1e-5)


def test_a_text_column_needs_a_tokenizer_and_its_package(monkeypatch):
    assert (
        "required with data.text"
        in problems_of("data: {source: specs.py, text: a}\nmodel: mlp")["data.tokenizer"]
    )
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(TitheError, match=r"tithe\[transformers\]"):
        Tokenizer.named("any")


def test_shapes_are_segmented(engine, home, tmp_path):
    folder, spec = example("segmentation", tmp_path, epochs=4)
    code = folder / "shapes.py"
    code.write_text(code.read_text().replace("= 2000,", "= 200,"))
    spec["search"]["space"] |= {"lr": {"low": 0.019, "high": 0.02}, "width": 8}
    spec["subset"] = spec.get("subset", {}) | {"selector": "glister"}
    study = succeeded(bench := Bench(engine, home, **spec))
    assert (study.plan["objective"], study.plan["subset"]["selector"]) == ("iou", "glister")
    assert study.final.test_score > study.final.test_baseline + 0.15
    assert tithe.load(bench.folder / "model").predict(torch.zeros(3, 1, 32, 32)).shape == (3, 32, 32)
