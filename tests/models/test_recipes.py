import json

import numpy as np
import pandas as pd
import pytest
import torch

from tests.bench import Bench
from tests.specs import spec_of
from tests.workers.studies import exported_outputs, succeeded
from tithe.data.dataset import DataInfo, Examples, Split
from tithe.data.preparation import preparation
from tithe.data.statistics import MAX_COLUMNS_WITH_KNOTS, MAX_PIECES, fitted
from tithe.models.build import build_model
from tithe.models.embeddings import PiecewiseLinear, knots_by_input
from tithe.spec.plan import DataFacts, make_plan


def described(rows, **categories):
    columns = tuple({"name": name} | categories.get(name, {}) for name in rows)
    train = Split(Examples(rows.to_numpy(np.float32), np.arange(len(rows)) % 3), np.arange(len(rows)))
    info = DataInfo((), 3, kind="table", dtype="float32", columns=columns, rules=2)
    return fitted(info, train, np.random.default_rng(0))


def test_knots_lie_at_the_prepared_values_of_numbers_that_have_several():
    steps = np.arange(2000)
    rows = pd.DataFrame(
        {
            "kind": steps % 3,
            "flag": steps % 2,
            "few": np.where(steps % 7, steps % 4, np.nan),
            "mostly zero": np.where(steps % 10, 0, steps),
            "empty": np.nan,
        }
    )
    info = described(rows, kind={"categories": ["a", "b", "c"]})
    knots, inputs = knots_by_input(info), preparation(info)(torch.tensor(rows.to_numpy(np.float32)))
    assert list(knots) == [1, 2]
    assert knots[1] == pytest.approx(inputs[steps % 7 > 0, 1].unique().tolist(), abs=1e-4)
    assert MAX_PIECES / 2 < len(knots[2]) <= MAX_PIECES + 1


def test_a_wide_table_has_no_embeddings():
    def first_layer(columns):
        info = described(pd.DataFrame(np.random.default_rng(0).normal(size=(9, columns))))
        return type(build_model("mlp", {"embedding": 4}, info)[0])

    assert first_layer(MAX_COLUMNS_WITH_KNOTS) is PiecewiseLinear
    assert first_layer(MAX_COLUMNS_WITH_KNOTS + 1) is torch.nn.Flatten


def test_an_embedding_interpolates_between_its_knots():
    knots = {0: [-1.0, 0.5, 2.0], 2: [-2.0, -1.0, 0.25, 0.5, 3.0]}
    layer, inputs = PiecewiseLinear(knots, 1), torch.linspace(-4, 4, 33)[:, None].repeat(1, 3)
    torch.nn.init.normal_(layer.weight, generator=torch.manual_seed(0))
    outputs = layer(inputs).detach()
    assert torch.equal(outputs[:, :3], inputs)
    for own, embedded in zip(knots.values(), outputs[:, 3:].T, strict=True):
        at_knots = embedded[torch.isin(inputs[:, 0], torch.tensor(own))]
        assert len(at_knots.unique()) == len(own)
        assert embedded.tolist() == pytest.approx(np.interp(inputs[:, 0], own, at_knots), abs=1e-4)


def test_the_default_mlp_learns_single_values_of_a_number_and_exports_them(engine, home, tmp_path):
    rng = np.random.default_rng(0)
    amounts = rng.integers(40, size=1000)
    rows = {"amount": amounts, "noise": rng.random(1000), "label": np.where(amounts % 2, "odd", "even")}
    pd.DataFrame(rows).to_csv(tmp_path / "rows.csv", index=False)
    bench = Bench(engine, home, data=str(tmp_path / "rows.csv"), model="mlp", search={"trials": 1})
    succeeded(bench)
    logits, labels = exported_outputs(bench)
    assert (logits.argmax(dim=1) == labels).double().mean() > 0.9
    assert "no_program" not in json.loads((bench.folder / "model/model.json").read_text())


@pytest.mark.parametrize("model", ["cnn", "mlp"])
@pytest.mark.parametrize(
    ("sections", "optimizer"),
    [
        ({}, "muon"),
        ({"search": {"space": {"lr": 0.1}}}, "sgd"),
        ({"search": {"start": [{"lr": 0.1, "momentum": 0.5}]}}, "sgd"),
        ({"search": {"forbidden": [{"hidden": 32}]}}, "sgd"),
        ({"final": {"config": {"lr": 0.1}}}, "sgd"),
        ({"final": {"pretrain": {"optimizer": "cg"}}}, "sgd"),
        ({"hooks": {"optimizer": "user_models:optimizer"}}, "sgd"),
    ],
)
def test_the_recipe_applies_unless_the_spec_has_values_for_sgd(model, sections, optimizer):
    assert spec_of(model=model, **sections).search.space["optimizer"].value == optimizer


@pytest.mark.parametrize(
    ("model", "space", "rows", "size"),
    [
        ("mlp", None, 96, 24),
        ("cnn", None, 20, 8),
        ("mlp", None, 512, 256),
        ("mlp", {"batch_size": 256}, 96, 256),
    ],
)
def test_a_default_space_takes_smaller_batches_on_little_data(model, space, rows, size):
    facts = DataFacts("classification", False, training_rows=rows)
    plan = make_plan(spec_of(model=model, search={"space": space}), facts, gpu=False)
    assert plan.search.space["batch_size"].value == size
