import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import Dataset

PICTURES, SIDE = 2000, 32
DISC, SQUARE = 1, 2


def draw(generator):
    """Two shapes of any brightness, so that only their outlines tell them apart."""
    image, mask = torch.zeros(1, SIDE, SIDE), torch.zeros(SIDE, SIDE, dtype=torch.int64)
    for kind in torch.randint(DISC, SQUARE + 1, (2,), generator=generator):
        x, y, size, brightness = torch.rand(4, generator=generator)
        across, down = torch.arange(SIDE) - x * SIDE, torch.arange(SIDE)[:, None] - y * SIDE
        distance = across.hypot(down) if kind == DISC else across.abs().maximum(down.abs())
        inside = distance < 4 + 4 * size
        image[0, inside], mask[inside] = 0.5 + brightness, kind
    return image + 0.1 * torch.randn(image.shape, generator=generator), mask


class Shapes(Dataset):
    def __init__(self):
        generator = torch.Generator().manual_seed(0)
        self.rows = [draw(generator) for _ in range(PICTURES)]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        image, mask = self.rows[index]
        return (image.flip(-1), mask.flip(-1)) if torch.rand(()) < 0.5 else (image, mask)  # afresh each epoch


def block(inputs, outputs, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU())


class UNet(nn.Module):
    def __init__(self, config, data):
        super().__init__()
        width = config["width"]
        self.fine = block(data.shape[0], width)
        self.coarse = nn.Sequential(
            block(width, width, 2),
            block(width, 2 * width, 2),
            block(2 * width, 2 * width),
            block(2 * width, width),
        )
        self.head = nn.Sequential(block(2 * width, width), nn.Conv2d(width, data.classes, 1))

    def forward(self, images):
        fine = self.fine(images)
        coarse = functional.interpolate(self.coarse(fine), scale_factor=4, mode="bilinear")
        return self.head(torch.cat([fine, coarse], dim=1))
