"""Classifies digits: scikit-learn's small ones, or MNIST's if the variable MNIST names their folder."""

import gzip
import os
from functools import cache
from pathlib import Path

import lightning
import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset, random_split


def mnist(folder, part):
    images, labels = (
        np.frombuffer(
            gzip.decompress(Path(folder, f"{part}-{name}-ubyte.gz").read_bytes())[header:], np.uint8
        )
        for name, header in [("images-idx3", 16), ("labels-idx1", 8)]
    )
    return TensorDataset(torch.tensor(images).view(-1, 784) / 255, torch.tensor(labels).long())


@cache
def train_and_test():
    if folder := os.environ.get("MNIST"):
        return mnist(folder, "train"), mnist(folder, "t10k")
    images, labels = load_digits(return_X_y=True)
    rows = TensorDataset(torch.tensor(images).float() / 16, torch.tensor(labels))
    return random_split(rows, [0.8, 0.2], torch.Generator().manual_seed(0))


class Digits(lightning.LightningDataModule):
    def setup(self, stage):
        rows, self.test_set = train_and_test()
        self.train_set, self.validation_set = random_split(rows, [0.9, 0.1], torch.Generator().manual_seed(0))

    def train_dataloader(self):
        return DataLoader(self.train_set, 128, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.validation_set, 1000)

    def test_dataloader(self):
        return DataLoader(self.test_set, 1000)


class Net(lightning.LightningModule):
    def __init__(self, lr=1e-3, width=128, dropout=0.2):
        super().__init__()
        self.save_hyperparameters()
        pixels = len(train_and_test()[0][0][0])
        self.layers = nn.Sequential(
            nn.Linear(pixels, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, 10)
        )

    def forward(self, images):
        return self.layers(images)

    def training_step(self, batch, index):
        return cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch, index):
        self.log("val_acc", (self(batch[0]).argmax(1) == batch[1]).float().mean())

    def test_step(self, batch, index):
        self.log("test_acc", (self(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), self.hparams.lr)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.trainer.max_epochs)
        return [optimizer], [schedule]


if __name__ == "__main__":
    trainer = lightning.Trainer(max_epochs=9)
    trainer.fit(model := Net(), Digits())
    trainer.test(model, Digits())
