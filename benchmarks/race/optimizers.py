"""The optimiser and schedule of a plain loop in the race."""

import torch
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR

from tithe.workers.muon import Muon


def optimizer_and_schedule(name, model, config, steps):
    """Muon has a linear schedule, and torch's fused optimisers a cosine."""
    if name == "muon":
        optimizer = Muon(model, torch.tensor(config["lr"]), config["weight_decay"])
        return optimizer, LinearLR(optimizer, 1, 0, steps)
    settings = {key: config[key] for key in ("lr", "momentum", "weight_decay") if key in config}
    optimizer = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}[name](
        model.parameters(), fused=True, **settings
    )
    return optimizer, CosineAnnealingLR(optimizer, steps)
