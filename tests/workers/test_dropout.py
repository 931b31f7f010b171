import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.checkpoint import checkpoint

from tithe.workers.dropout import quicken_dropout


def quick(share, inplace=False):
    quicken_dropout(model := nn.Sequential(nn.Dropout(share, inplace)))
    return model


@given(st.floats(0, 0.9), st.booleans(), st.integers(20_001, 20_004))
def test_it_drops_its_share_and_keeps_the_mean(share, inplace, count):
    torch.manual_seed(count)
    inputs = torch.ones(count, 3, requires_grad=True)
    outputs = quick(share, inplace)(inputs.T.clone())
    outputs.sum().backward()
    assert (outputs == 0).float().mean().item() == pytest.approx(share, abs=0.01)
    assert outputs.max().item() == pytest.approx(1 / (1 - share), rel=1e-3)
    assert torch.equal(inputs.grad, outputs.T)


def test_it_follows_torchs_generator_and_is_off_in_evaluation():
    model, inputs = quick(0.5), torch.ones(20_000, requires_grad=True)
    (outputs := checkpoint(lambda rows: model(rows) ** 2, inputs, use_reentrant=False)).sum().backward()
    assert torch.equal(inputs.grad, 2 * outputs)
    assert not torch.equal(model(inputs), model(inputs))
    assert torch.equal(model.eval()(inputs), inputs)
