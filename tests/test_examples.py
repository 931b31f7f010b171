import pytest

from tests.specs import ROOT
from tests.synthetic import pattern_data
from tithe.search.registry import start_search
from tithe.selectors.glister import Glister
from tithe.spec import load_spec
from tithe.workers.training import Recipe, Training


@pytest.mark.parametrize("name", ["mnist-bohb", "mnist-dehb"])
def test_the_mnist_networks_train_across_their_spaces(name, monkeypatch):
    spec = load_spec(ROOT / "examples" / f"{name}.yaml")
    monkeypatch.syspath_prepend(spec.code)
    data = pattern_data(rows=50, classes=10, side=28, channels=1)
    for suggestion in iter(start_search(spec.search, 0).ask, None):
        training = Training(Recipe(spec.model, suggestion.config, Glister(), 2, seed=0), data)
        training.train_until(2)
        assert training.harness.evaluate(data.validation).loss > 0
