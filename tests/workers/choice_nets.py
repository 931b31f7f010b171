"""Networks with choices, as users write them."""

import math

import torch
from torch import nn

from tithe.nas import Choice


class Zero(nn.Module):
    def forward(self, inputs):
        return 0 * inputs


def layer(width):
    return nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width))


def nested(config, data):
    """Only `first: keep` lets anything through. It holds a choice, and `act` is tied."""
    width = config.get("width", 8)

    def act():
        return Choice({"relu": nn.ReLU(), "half": nn.LeakyReLU(0.5)}, name="act")

    depth = Choice({1: layer(width), 2: nn.Sequential(layer(width), layer(width))}, name="depth")
    lost = Choice({"a": Zero(), "b": Zero()}, name="lost")
    first = Choice({"drop": lost, "keep": depth}, name="first")
    stem = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(data.shape), width), act())
    stem(torch.zeros(2, *data.shape))  # as builders do, to learn a size
    return nn.Sequential(stem, first, act(), nn.Linear(width, data.outputs))


def deepening(config, data):
    blocks = (Choice({"skip": nn.Identity(), "keep": layer(4)}, f"block{n}") for n in range(config["blocks"]))
    return nn.Sequential(*blocks, nn.Linear(4, data.outputs))


class Branching(nn.Module):
    """It cannot be traced, so its export is built again from code."""

    def __init__(self, config, data):
        super().__init__()
        self.net = nested(config, data)

    def forward(self, inputs):
        return self.net(inputs if inputs.abs().max() < 1e9 else -inputs)


def around(options):
    def build(config, data):
        choices = (Choice(each, name="middle") for each in options(config))
        return nn.Sequential(nn.Linear(4, 8), *choices, nn.LazyLinear(data.outputs))

    return build


wider = around(lambda _: [{"same": nn.Identity(), "wide": nn.Linear(8, 16)}])
sometimes_wider = around(lambda config: [{"same": nn.Identity(), "linear": nn.Linear(8, config["width"])}])
misfit = around(lambda _: [{"same": nn.Identity(), "narrow": nn.Linear(5, 8)}])
untied = around(lambda _: [{"a": nn.ReLU(), "b": nn.Tanh()}, {"a": nn.ReLU(), "c": nn.Tanh()}])
no_module = around(lambda _: [{"a": nn.ReLU(), "b": torch.tanh}])
plain = around(lambda _: [])


def fit(model, trial):
    inputs, labels = next(iter(torch.utils.data.DataLoader(trial.dataset("train"), 128)))
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(10):
        optimizer.zero_grad()
        (loss := nn.functional.cross_entropy(model(inputs), labels)).backward()
        optimizer.step()
    return loss.item()


class Four:
    shape, outputs = (4,), 2


def loop(config, trial):
    return fit(trial.build_model(), trial)


def loop_with_its_own_model(config, trial):
    return fit(nested(config, Four), trial)


def lightning_module(config, data):
    from tests.workers.trainers import Lit

    module = Lit(config.get("lr", 0.05))
    module.net = nested(config, Four)
    return module
