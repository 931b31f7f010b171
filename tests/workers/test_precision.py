import pytest
import torch
from torch import nn

from tests.synthetic import pattern_data
from tithe.selectors.baselines import Full
from tithe.selectors.entropy import Entropy
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training
from tithe.workers.tuning import set_tf32


def with_tf32():
    backends = torch.backends
    kinds = {"conv": backends.cudnn.conv, "rnn": backends.cudnn.rnn, "matmul": backends.cuda.matmul}
    return {name for name, kind in kinds.items() if kind.fp32_precision == "tf32"}


@pytest.fixture(autouse=True)
def _restore_flags():
    yield
    torch.backends.fp32_precision = "none"
    set_tf32("float32", nn.Identity(), torch.device("cpu"))


@pytest.mark.parametrize(
    "allow",
    [
        lambda: torch.set_float32_matmul_precision("high"),
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    ],
)
def test_float32_forbids_tf32_whatever_ran_before(allow):
    Training.of(Recipe("cnn", {}, Full(), 1, 0), pattern_data())
    allow()
    assert with_tf32() >= {"conv", "rnn"}
    Training.of(
        Recipe("cnn", {}, Entropy(proxy_epochs=1), 1, 0, precision="float32"), pattern_data()
    ).train_until(1)
    assert not with_tf32()
    assert not torch.backends.cudnn.allow_tf32  # torch.export reads it, which raises if the flags disagree


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(("model", "precision"), [("cnn", "auto"), ("cnn", "float32"), ("mlp", "auto")])
def test_a_trial_reports_the_precision_that_it_has(device, model, precision):
    if device == "cuda" and not (torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= 8):
        pytest.skip("needs a CUDA device with TF32")
    training = Training.of(Recipe(model, {}, Full(), 1, 0, precision=precision), pattern_data(device))
    rounded = (device, model, precision) == ("cuda", "cnn", "auto")
    assert training.device_model.precision == ("tf32" if rounded else "float32")
    torch.manual_seed(0)
    images, kernels = torch.randn(32, 64, 16, 16, device=device), torch.randn(64, 64, 3, 3, device=device)
    exact = nn.functional.conv2d(images.double(), kernels.double())
    assert ((nn.functional.conv2d(images, kernels) - exact).norm() / exact.norm() > 3e-5) == rounded
