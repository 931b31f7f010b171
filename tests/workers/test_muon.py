import copy

import pytest
import torch
from torch import nn

from tithe.workers.muon import Muon, hidden_weights, orthogonalised


@pytest.mark.parametrize("shape", [(12, 12), (12, 20), (12, 200), (200, 12)])
@pytest.mark.parametrize("size", [1e-12, 1e6])
def test_singular_values_come_near_to_one_and_directions_stay(shape, size):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.manual_seed(0)), full_matrices=False)
    inner = left.T @ orthogonalised(left * torch.logspace(0, -1.8, 12) * size @ right) @ right.T
    torch.testing.assert_close(inner, inner.diag().diag(), atol=0.01, rtol=0)
    assert (inner.diag() - 1).abs().max() < 0.29


def test_a_gradient_of_zeros_gives_no_update():
    assert not orthogonalised(torch.zeros(3, 9)).any()


def hidden_names(model, last_layer=None):
    hidden = set(hidden_weights(model, last_layer))
    return [name for name, each in model.named_parameters() if each in hidden]


def test_embeddings_and_the_first_and_last_layers_are_not_hidden():
    layers = {"words": nn.Embedding(9, 4), "places": nn.Embedding(5, 4), "mix": nn.MultiheadAttention(4, 2)}
    text = nn.ModuleDict(layers | {"norm": nn.LayerNorm((5, 4)), "head": nn.Linear(4, 9)})
    text.head.weight, text.start = text.words.weight, nn.Parameter(torch.zeros(2, 4))
    assert hidden_names(text) == ["mix.in_proj_weight", "mix.out_proj.weight"]
    images = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 3), nn.Linear(4, 4), nn.Linear(4, 2))
    assert hidden_names(images) == ["1.weight", "2.weight"]
    assert hidden_names(images, last_layer="2") == ["1.weight", "3.weight"]


def test_hidden_weights_move_evenly_and_the_others_as_under_adamw():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 25), nn.Linear(25, 4), nn.Linear(4, 2))
    for parameter in model.parameters():
        parameter.grad = torch.randn_like(parameter)
    twin, before = copy.deepcopy(model), model[1].weight.detach().clone()
    for theirs, ours in zip(twin.parameters(), model.parameters(), strict=True):
        theirs.grad = ours.grad.clone()
    Muon(model, torch.tensor(0.1), 2).step()
    groups = [{"params": [twin[0].weight, twin[2].weight]}, {"params": [twin[1].bias], "weight_decay": 0}]
    torch.optim.AdamW(groups, 0.1, weight_decay=2).step()
    for name in ("0.weight", "2.weight", "1.bias"):
        torch.testing.assert_close(model.get_parameter(name), twin.get_parameter(name))
    step = 0.8 * before - model[1].weight.detach()
    assert torch.linalg.svdvals(step).tolist() == pytest.approx([0.1] * 4, rel=0.29)
    assert (step * model[1].weight.grad).sum() > 0
