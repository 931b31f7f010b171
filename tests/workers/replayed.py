"""Models that a CUDA graph can stand for, and models whose Python takes part in each step."""

import itertools
import random
from functools import partial

import torch
from torch import nn

CALLS = itertools.count()


class Net(nn.Module):
    def __init__(self, change, config, data):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Dropout(0.2))
        self.head, self.change = nn.Linear(144, data.classes), change
        self.steps, self.host_steps, self.notes, self.cache = 0, torch.zeros(()), [], None
        self.register_buffer("mean", torch.zeros(()))

    def forward(self, inputs):
        features = self.body(inputs)
        return self.head(self.change(self, features) if self.training else features)


def _in_place(net, features):
    net.mean.lerp_(features.detach().mean(), 0.1)
    return features - net.mean


def _cached(net, features):
    if net.cache is None:
        net.cache = torch.arange(144, device=features.device).flip(0)
    return features[:, net.cache]


def _counting(net, features):
    net.steps += 1
    return features / 2 if net.steps > 20 else features


def _counting_in_a_tensor(net, features):
    return features / net.host_steps.add_(1).sqrt()


def _rebinding(net, features):
    net.mean = 0.9 * net.mean + 0.1 * features.detach().mean()
    return features - net.mean


def _noting(net, features):
    net.notes.append(len(features))
    return features


STEADY = {"plain": lambda net, features: features, "in_place": _in_place, "cached": _cached}
CHANGING = {
    "counting": _counting,
    "counting_in_a_tensor": _counting_in_a_tensor,
    "counting_in_a_global": lambda net, features: features.clamp(max=1e6 + next(CALLS)),
    "rebinding": _rebinding,
    "noting": _noting,
    "skipping": lambda net, features: features if random.random() < 0.99 else features * 0,
    "branching": lambda net, features: features if features.mean() > 0 else -features,
}
globals().update({name: partial(Net, change) for name, change in (STEADY | CHANGING).items()})
