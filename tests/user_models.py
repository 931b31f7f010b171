"""Models as users write them, some of them faulty."""

import math
import os
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import torch
from torch import nn


class Viewing(nn.Module):
    """`view` fails in channels-last layout, and the classifier is not the last attribute."""

    def __init__(self, config, data):
        super().__init__()
        channels, height, width = data.shape
        self.classifier = nn.Linear(4 * height * width, data.classes)
        self.unused = nn.Linear(3, data.classes)
        self.convolution = nn.Conv2d(channels, 4, 3, padding=1)

    def forward(self, inputs):
        return self.classifier(self.convolution(inputs).relu().view(inputs.shape[0], -1))


def without_linear(config, data):
    return nn.Sequential(nn.Conv2d(data.shape[0], data.classes, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())


def troubled(config, data):
    """Through files, a test can also see when a trial has begun and decide when it goes on."""
    config = dict(config)  # a copy may be read anywhere, so a test can search any key
    if "mark" in config:
        Path(config["mark"]).touch()
    while "gate" in config and not Path(config["gate"]).exists():
        time.sleep(0.05)
    if "needs" in config:
        Path(config["needs"]).stat()
    match config.get("trouble"):
        case "raise":
            raise ValueError(config.get("message", "this setting is broken"))
        case "hang":
            time.sleep(3600)
        case "exhaust":
            torch.empty(2**60, dtype=torch.uint8)
        case "die":
            os.kill(os.getpid(), signal.SIGKILL)
    return Viewing(config, data)


class Wrapped(Viewing):
    """Returns an object, as Hugging Face models do."""

    def forward(self, inputs):
        return SimpleNamespace(logits=super().forward(inputs))


class Branching(Viewing):
    def forward(self, inputs):
        return super().forward(inputs if inputs.max() < 1e6 else -inputs)


def one_logit(config, data):
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(data.shape), 1), nn.Flatten(0))


def optimizer(model, config):
    return {"rmsprop": torch.optim.RMSprop}[config["optimizer"]](model.parameters(), config["lr"])


def schedule(progress, config):
    return 1 - progress


def loss(outputs, labels):
    return 100 + nn.functional.cross_entropy(outputs, labels)


def mistakes(outputs, labels):
    return (outputs.argmax(dim=1) != labels).sum()


def endless():
    time.sleep(3600)


def lethal():
    os.kill(os.getpid(), signal.SIGKILL)


def counting_threads(config, data):
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(64, config["width"]), nn.Linear(config["width"], data.classes)
    )
    model.register_forward_hook(
        lambda *_: print(f"threads: {torch.get_num_threads()}") if model.training else None
    )
    return model


def meeting(config, data):
    """The first few pairs of trials wait for each other. A step takes a steady half second."""
    folder = Path(config["meet"])
    (folder / str(uuid4())).touch()
    awaited = 2 * min(math.ceil(len(list(folder.iterdir())) / 2), config["pairs"])
    while len(list(folder.iterdir())) < awaited:
        time.sleep(0.05)
    model = counting_threads(config, data)
    model.register_forward_hook(lambda *_: time.sleep(0.5) if model.training else None)
    return model


def talking(config, data):
    time.sleep(0.15)  # so that Ray forwards the trial's beginning apart from what follows
    for stream in (sys.stdout, sys.stderr):
        print(f"my rate is {config['lr']}", file=stream)
    return nn.Sequential(nn.Flatten(), nn.Linear(64, data.classes))
