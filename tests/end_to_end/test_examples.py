import runpy
import shutil

import pytest

from tests.specs import ROOT
from tests.synthetic import pattern_data
from tithe.search.searchers.random import Random
from tithe.seeding import stream
from tithe.selectors.glister import Glister
from tithe.spec import load_spec
from tithe.spec.plan import Plan
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training


@pytest.mark.parametrize("name", ["mnist-bohb", "mnist-dehb"])
def test_the_mnist_networks_train_across_their_spaces(name, monkeypatch):
    spec = load_spec(ROOT / "examples" / f"{name}.yaml")
    monkeypatch.syspath_prepend(spec.code)
    data = pattern_data(rows=50, classes=10, side=28, channels=1)
    for number in range(spec.search.trials):
        suggestion = Random(Plan.of(spec)).at_random(stream(number))
        training = Training.of(Recipe(spec.model, suggestion.config, Glister(), 2, seed=0), data)
        training.train_until(2)
        assert training.device_model.evaluate(data.validation).loss > 0


def test_the_sampler_trains_a_model_in_a_plain_loop(capsys):
    runpy.run_path(ROOT / "examples/own_loop.py")
    assert float(capsys.readouterr().out.split()[-1]) > 0.9


@pytest.mark.parametrize(
    ("name", "good"), [("table", lambda rmse: rmse < 70), ("text", lambda recall: recall > 0.7)]
)
def test_an_example_runs_from_a_folder_of_its_own(service, tmp_path, name, good):
    folder = shutil.copytree(ROOT / "examples" / name, tmp_path / name)
    for script in folder.glob("make_*.py"):
        runpy.run_path(script)
    submitted = service.client.submit(folder / "study.yaml")
    for script in folder.glob("*.py"):
        script.unlink()  # the workers have their own copy
    study = service.client.wait(submitted.id)
    assert study.state == "succeeded", study.error
    assert good(study.final.test_score)
