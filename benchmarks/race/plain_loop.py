"""The peers' training: plain PyTorch with a fused optimiser, channels-last images and no per-row Python."""

import functools
import json
import math
import pickle
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from benchmarks.race import characters, networks
from benchmarks.race.optimizers import optimizer_and_schedule
from benchmarks.race.tasks import CORES
from tithe.data.augment import Augmentation
from tithe.data.device import DeviceData
from tithe.workers.tuning import prepare_process

SCORING_ROWS = 256


@functools.cache
def load(entry):
    """The splits of Tithe's study with that seed, in its own batches, with the guide rows to train on too."""
    prepare_process(threads=1)
    if entry.name == "shakespeare":
        return characters.windows(entry.path)
    splits = pickle.loads(Path(entry.scratch, "splits.pickle").read_bytes())
    return DeviceData(splits, torch.device("cpu")).for_final_training()


class PlainTraining:
    """One configuration, on a schedule that spans `share` of a full training."""

    def __init__(self, entry, config, share=1.0, threads=1):
        self.task, self.data, self.is_text = entry.task, load(entry), entry.name == "shakespeare"
        torch.set_num_threads(threads)
        self.rng = np.random.default_rng(int(torch.randint(2**31, ())))
        if self.is_text:
            self.model, self.rows = characters.build(config), len(self.data["train"])
        else:
            self.model = getattr(networks, self.task.model)(config, self.data.info)
            self.model.to(memory_format=torch.channels_last)
            self.rows = len(self.data.train)
        self.steps = math.ceil(share * self.task.epochs * self.rows / self.task.batch_size)
        self.optimizer, self.schedule = optimizer_and_schedule(
            self.task.optimizer, self.model, config, self.steps
        )
        self.losses = self._losses()

    def _losses(self):
        size = self.task.batch_size
        while True:
            order = self.rng.permutation(self.rows)[: self.rows // size * size]
            if self.is_text:
                for rows in order.reshape(-1, size):
                    yield characters.loss_of(self.model, self.data["train"][rows])
            else:
                augmentation = Augmentation(self.rng, self.task.data.get("augment", ()), 0)
                for inputs, labels in self.data.train.batches(order, size, augmentation):
                    yield self._loss(self.model(inputs), labels)

    def _loss(self, outputs, labels):
        if self.task.objective == "rmse":
            return functional.mse_loss(outputs[:, 0], labels)
        return functional.cross_entropy(outputs, labels)

    def train_to(self, share=1.0):
        self.model.train()
        while self.schedule.last_epoch < round(share * self.steps):
            self.optimizer.zero_grad()
            next(self.losses).backward()
            self.optimizer.step()
            self.schedule.step()
        return self

    @torch.no_grad()
    def scores(self, split="validation"):
        """The error of the task's objective, and the loss. A divergence gets a finite score that is bad."""
        if self.is_text:
            error = loss = characters.held_out_loss(self.model, self.data[split])
        else:
            rows, model = getattr(self.data, split), self.model.eval()
            batches = rows.batches(np.arange(len(rows)), SCORING_ROWS)
            outputs, labels = map(torch.cat, zip(*((model(x), y) for x, y in batches), strict=True))
            loss = self._loss(outputs, labels).item()
            if self.task.objective == "rmse":
                error = loss**0.5 * self.data.info.target_std
            else:
                error = (outputs.argmax(dim=1) != labels).float().mean().item()
        return {"error": error, "loss": loss} if math.isfinite(loss) else {"error": 1e9, "loss": 1e9}

    def save(self, path):
        torch.save([each.state_dict() for each in (self.model, self.optimizer, self.schedule)], path)

    def restore(self, path):
        for each, state in zip((self.model, self.optimizer, self.schedule), torch.load(path), strict=True):
            each.load_state_dict(state)
        return self


def conclude(entry, config, checkpoint=None):
    """Print the tested model's result. Without a checkpoint, it is trained now, on every core."""
    torch.manual_seed(entry.seed)
    training = PlainTraining(entry, config, threads=CORES)
    training = training.restore(checkpoint) if checkpoint else training.train_to()
    print(json.dumps({"error": training.scores("test")["error"], "config": config}))
