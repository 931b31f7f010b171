"""The race's networks, as a user would write them."""

import torch
from torch import nn
from torch.nn import functional


def convolution(inputs, outputs, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs))


def cnn(config, data, width=8, features=128):
    layers = []
    for inputs, outputs in ((data.shape[0], width), (width, 2 * width)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.MaxPool2d(2)]
        layers += [nn.BatchNorm2d(outputs), nn.ReLU()]
    hidden = nn.Linear(2 * width * (data.shape[1] // 4) * (data.shape[2] // 4), features)
    head = [hidden, nn.ReLU(), nn.Dropout(config["dropout"]), nn.Linear(features, data.classes)]
    return nn.Sequential(*layers, nn.Flatten(), *head)


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.branch = nn.Sequential(
            convolution(channels, channels), nn.ReLU(), convolution(channels, channels)
        )

    def forward(self, inputs):
        return (inputs + self.branch(inputs)).relu()


def resnet(config, data):
    layers = []
    for inputs, outputs in ((data.shape[0], 16), (16, 32)):
        layers += [convolution(inputs, outputs, stride=2), nn.ReLU(), Residual(outputs)]
    head = [nn.AvgPool2d(2), nn.Flatten(), nn.Dropout(config["dropout"]), nn.Linear(128, data.classes)]
    return nn.Sequential(*layers, *head)


def mlp(config, data):
    layers = []
    for inputs in (data.shape[0], 384, 384):
        layers += [nn.Linear(inputs, 384), nn.ReLU(), nn.Dropout(config["dropout"])]
    return nn.Sequential(*layers, nn.Linear(384, data.classes))


class Block(nn.Module):
    """A pre-norm transformer block, with dropout on its two branches."""

    def __init__(self, width, dropout):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))
        self.feed = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, width),
            nn.Dropout(dropout),
        )

    def forward(self, states, mask=None):
        """Attend to the positions in `mask` or, without one, to the earlier ones."""
        heads = self.project(states).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4).unbind()
        attended = functional.scaled_dot_product_attention(*heads, mask, is_causal=mask is None)
        states = states + self.mix(attended.transpose(1, 2).flatten(2))
        return states + self.feed(states)


class Transformer(nn.Module):
    def __init__(self, tokens, length, outputs, dropout, width=64):
        super().__init__()
        self.embed = nn.Embedding(tokens, width)
        nn.init.normal_(self.embed.weight, std=0.1)
        self.places = nn.Parameter(0.1 * torch.randn(length, width))
        self.blocks = nn.ModuleList(Block(width, dropout) for _ in range(2))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, outputs))

    def encode(self, ids, mask=None):
        states = self.embed(ids) + self.places
        for block in self.blocks:
            states = block(states, mask)
        return states


class Classifier(Transformer):
    def forward(self, ids):
        words = ids != 0
        states = self.encode(ids, words[:, None, None]) * words[..., None]
        return self.head(states.sum(1) / words.sum(1, keepdim=True))


class LanguageModel(Transformer):
    def forward(self, ids):
        return self.head(self.encode(ids))


def transformer(config, data):
    return Classifier(data.tokens, data.shape[0], data.classes, config["dropout"])


def wide_cnn(config, data):
    """Large enough to learn wrong labels by heart."""
    return cnn(config, data, features=256)
