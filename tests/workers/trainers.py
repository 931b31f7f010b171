"""Lightning modules, and functions that build a Trainer, as users write them."""

import importlib
import math

import lightning
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, WeightedRandomSampler, random_split

from tests.workers.loops import note, sets
from tithe.lightning import Callback

QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
SEEN = []  # what a function found once its Trainer had ended


class Steps:
    """A module of either package."""

    def __init__(self, lr, inputs=4, outputs=2, schedule="cycle", counts=False):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(inputs, 8), nn.Dropout(0.2), nn.ReLU(), nn.Linear(8, outputs))
        self.lr, self.schedule, self.counts, self.noise = lr, schedule, counts, 0.1

    def forward(self, inputs):
        return self.net(inputs.view(len(inputs), -1))

    def on_train_epoch_start(self):
        note({"lr": self.lr}, self.current_epoch)
        self.noise *= 1 + self.counts

    def training_step(self, batch, index):
        self.log("seen", float(len(batch[1])), on_step=False, on_epoch=True, reduce_fx="sum")
        return cross_entropy(self(batch[0] + self.noise * torch.randn_like(batch[0])), batch[1])

    def validation_step(self, batch, index):
        loss = -1.0 if self.trainer.sanity_checking else cross_entropy(self(batch[0]), batch[1])
        self.log_dict({"val_loss": loss, "step": float(self.global_step)})

    def configure_optimizers(self):
        optimizer, schedules = torch.optim.Adam(self.parameters(), self.lr), torch.optim.lr_scheduler
        if self.schedule == "plateau":
            plateau = schedules.ReduceLROnPlateau(optimizer, factor=0.5, patience=0, threshold=0.9)
            return [optimizer], [{"scheduler": plateau, "monitor": "val_loss", "strict": False}]
        cycle = schedules.OneCycleLR(optimizer, self.lr, self.trainer.estimated_stepping_batches)
        return [optimizer], [{"scheduler": cycle, "interval": "step"}]


class Lit(Steps, lightning.LightningModule):
    pass


def build(config, data):
    if isinstance(data, lightning.LightningDataModule):
        SEEN.append((data.keys, data.held_out.indices))
        return Lit(config["lr"], outputs=data.classes)
    return Lit(config["lr"], math.prod(data.shape), data.outputs)


class Rows(lightning.LightningDataModule):
    def __init__(self, config):
        super().__init__()
        self.size, self.weighted, self.keys = config["batch_size"], config.get("weighted"), set(config)

    def setup(self, stage):
        self.classes, (self.rows, self.held_out) = 2, random_split(sets()[0], [160, 40])

    def train_dataloader(self):
        sampler = WeightedRandomSampler([1] * 160, 160) if self.weighted else None
        return DataLoader(self.rows, self.size, not sampler, sampler, drop_last=True)

    def val_dataloader(self):
        return DataLoader(self.held_out, 50)

    def test_dataloader(self):
        return DataLoader(sets()[2], 50)


def datasets(config):
    return sets()[0] if config else None


class Encoder(Lit):
    """Its `forward` gives no logits."""

    def __init__(self, config, data):
        super().__init__(config["lr"], math.prod(data.shape), data.outputs)

    def forward(self, inputs):
        return self.net[0](inputs.flatten(1))

    def training_step(self, batch, index):
        return self(batch[0]).square().mean()

    def validation_step(self, batch, index):
        self.log("val_loss", self.training_step(batch, index))


class Forgetful(lightning.LightningModule):
    def __init__(self, lr=0.1, decay=0.0, width=4, gamma=0.5, batch_size=0):
        super().__init__()
        self.save_hyperparameters()
        self.layer = nn.Sequential(nn.Flatten(), nn.Linear(64, width), nn.Linear(width, 10))

    def training_step(self, batch, index):
        late = self.hparams.gamma if self.current_epoch else 1
        return late * cross_entropy(self.layer(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-3)


def forgetful(config, data):
    return Forgetful(**config)


def fit(config, trial):
    package = importlib.import_module(config.get("package", "lightning.pytorch"))
    model = type("Lit", (Steps, package.LightningModule), {})(config["lr"], **config.get("model", {}))
    train_set, guide_set, validation_set = sets()
    rows = (
        {"sampler": trial.sampler(train_set, model, guide_set)} if config.get("subset") else {"shuffle": True}
    )
    if config.get("generator"):
        rows["generator"] = torch.Generator().manual_seed(0)
    callbacks = [
        getattr(package.callbacks, name)(**each) for name, each in config.get("callbacks", {}).items()
    ]
    trainer = package.Trainer(callbacks=[*callbacks, Callback(trial)], **QUIET | config.get("trainer", {}))
    for _ in range(config.get("fits", 1)):
        trainer.fit(model, DataLoader(train_set, 50, **rows), DataLoader(validation_set, 50))
    if best := trainer.checkpoint_callback.best_model_path:
        SEEN.append(torch.load(best)["epoch"])
    nn.init.zeros_(model.net[0].weight)
