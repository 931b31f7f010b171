"""The two MNIST networks that the Adaptive-DPT paper tunes: those of the DEHB and BOHB packages' examples."""

import torch
from torch import nn


def _flat_width(layers, data):
    return nn.Sequential(*layers)(torch.zeros(1, *data.shape)).numel()


def dehb_network(config, data):
    layers = [
        nn.Conv2d(data.shape[0], config["channels_1"], config["kernel_1"], config["stride_1"]),
        nn.ReLU(),
        nn.Dropout(config["dropout"]),
        nn.Conv2d(config["channels_1"], config["channels_2"], config["kernel_2"], config["stride_2"]),
        nn.ReLU(),
        nn.MaxPool2d(2, stride=1),
        nn.Dropout(config["dropout"]),
        nn.Flatten(),
    ]
    hidden = nn.Linear(_flat_width(layers, data), config["hidden"])
    return nn.Sequential(*layers, hidden, nn.Linear(config["hidden"], data.classes))


def bohb_network(config, data):
    layers, channels = [], data.shape[0]
    for block in range(1, config["blocks"] + 1):
        layers += [nn.Conv2d(channels, config[f"filters_{block}"], 3), nn.ReLU(), nn.MaxPool2d(2)]
        channels = config[f"filters_{block}"]
    return nn.Sequential(
        *layers,
        nn.Flatten(),
        nn.Dropout(config["dropout"]),
        nn.Linear(_flat_width(layers, data), config["hidden"]),
        nn.ReLU(),
        nn.Dropout(config["dropout"]),
        nn.Linear(config["hidden"], data.classes),
    )
