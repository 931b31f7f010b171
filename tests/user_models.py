"""Models as users write them, some of them faulty."""

import os
import signal
import time
from pathlib import Path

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
        return self.classifier(self.convolution(inputs).relu().view(len(inputs), -1))


def without_linear(config, data):
    return nn.Sequential(nn.Conv2d(data.shape[0], data.classes, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())


def troubled(config, data):
    """Through files, a test can also see when a trial has begun and decide when it goes on."""
    if "mark" in config:
        Path(config["mark"]).touch()
    while "gate" in config and not Path(config["gate"]).exists():
        time.sleep(0.05)
    match config.get("trouble"):
        case "raise":
            raise ValueError("this setting is broken")
        case "hang":
            time.sleep(3600)
        case "die":
            os.kill(os.getpid(), signal.SIGKILL)
    return Viewing(config, data)
