"""The built-in networks that have no cells."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from tithe.data.dataset import DataInfo
from tithe.errors import TitheError
from tithe.hyperparameters import Config
from tithe.models.embeddings import PiecewiseLinear, knots_by_input


class HalvingMaxPool(nn.Module):
    """2x2 max pooling. Torch's CPU kernel records where each maximum was, which scoring never reads."""

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad or inputs.is_cuda:
            return functional.max_pool2d(inputs, 2)
        rows = torch.maximum(inputs[:, :, :-1:2], inputs[:, :, 1::2])
        return torch.maximum(rows[..., :-1:2], rows[..., 1::2])


def cnn(config: Config, data: DataInfo) -> nn.Module:
    """Build blocks of convolution, pooling and batch normalisation, under a dense head."""
    channels, height, width = data.shape
    layers: list[nn.Module] = []
    for block in range(config["blocks"]):
        widened = config["channels"] * 2**block
        layers.append(nn.Conv2d(channels, widened, 3, padding=1, bias=False))
        if min(height, width) >= 4:
            layers.append(HalvingMaxPool())  # first, so the rest of the block sees a quarter of the values
            height, width = height // 2, width // 2
        layers += [nn.BatchNorm2d(widened), nn.ReLU(inplace=True)]
        channels = widened
    return nn.Sequential(*layers, *_head(channels * height * width, 1, config, data))


def plain_cnn(config: Config, data: DataInfo) -> nn.Module:
    """Build the network of the subset pretraining paper, with Keras's initial weights."""
    channels, height, width = data.shape
    if min(height, width) < 8:
        raise TitheError("plain-cnn needs images of at least 8 pixels a side; set data.resize")
    layers: list[nn.Module] = []
    for widened in (32, 64, 64):
        # Pooling before the ReLU gives the same values from a quarter of the work.
        layers += [nn.Conv2d(channels, widened, 3, padding=1), HalvingMaxPool(), nn.ReLU(inplace=True)]
        channels, height, width = widened, height // 2, width // 2
    hidden = nn.Linear(channels * height * width, 64)
    model = nn.Sequential(*layers, nn.Flatten(), hidden, nn.ReLU(inplace=True), nn.Linear(64, data.classes))
    for name, parameter in model.named_parameters():
        (nn.init.zeros_ if name.endswith("bias") else nn.init.xavier_uniform_)(parameter)
    return model


def mlp(config: Config, data: DataInfo) -> nn.Module:
    """Build a multilayer perceptron on the flattened inputs, and on embeddings of a table's numbers."""
    width, knots = config["embedding"], knots_by_input(data)
    embeddings = [PiecewiseLinear(knots, width)] if width and knots else []
    features = math.prod(data.shape) + width * len(knots)
    return nn.Sequential(*embeddings, *_head(features, config["layers"], config, data, config["activation"]))


def _head(
    features: int, hidden_layers: int, config: Config, data: DataInfo, activation: str = "relu"
) -> list[nn.Module]:
    layers: list[nn.Module] = [nn.Flatten()]
    for _ in range(hidden_layers):
        layers += [
            nn.Linear(features, config["hidden"]),
            nn.SiLU() if activation == "silu" else nn.ReLU(inplace=True),
            nn.Dropout(config["dropout"]),
        ]
        features = config["hidden"]
    return [*layers, nn.Linear(features, data.classes)]
