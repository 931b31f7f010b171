"""A small residual network, with alternatives for each block. Outside a study it is the original."""

from torch import nn

from tithe.nas import Choice


def conv(inputs, outputs, kernel=3, stride=1):
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride, name):
        super().__init__()

        def branch(middle, second):
            return nn.Sequential(conv(inputs, middle, 3, stride), nn.ReLU(), conv(middle, outputs, second))

        options = {"basic": branch(outputs, 3), "light": branch(outputs, 1), "thin": branch(outputs // 4, 1)}
        self.branch = Choice(options, name=name)
        self.shortcut = nn.Identity() if inputs == outputs else conv(inputs, outputs, 1, stride)

    def forward(self, images):
        return (self.branch(images) + self.shortcut(images)).relu()


def build(config, data):
    width = config["width"]
    return nn.Sequential(
        conv(data.shape[0], width),
        nn.MaxPool2d(2),
        nn.ReLU(),
        Residual(width, width, 1, "block1"),
        Residual(width, 2 * width, 2, "block2"),
        Residual(2 * width, 2 * width, 1, "block3"),
        Residual(2 * width, 4 * width, 2, "block4"),
        Residual(4 * width, 4 * width, 1, "block5"),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4 * width, data.classes),
    )
