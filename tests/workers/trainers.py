"""Lightning modules, and functions that build a Trainer, as users write them."""

import importlib

import lightning
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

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
