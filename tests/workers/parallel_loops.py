"""Loops and models as users write them for several ranks."""

import ipaddress
import math
import os
import signal
import time
from pathlib import Path

import psutil
import torch
from torch import distributed, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

BATCH = 16  # of all ranks together


def rows():
    inputs = torch.randn(128, 4, generator=torch.Generator().manual_seed(0))
    return TensorDataset(inputs, (inputs.sum(1) > 0).long())


def parts(config, trial, wrap=True):
    model = nn.Linear(4, 2)
    optimizer = torch.optim.SGD(model.parameters(), config["lr"], momentum=0.9)
    trial.checkpoint(model=model, optimizer=optimizer)
    if wrap and trial.workers > 1:
        model = nn.parallel.DistributedDataParallel(model)
    loader = DataLoader(rows(), BATCH // trial.workers, sampler=trial.sampler(rows(), model, rows()))

    def epoch():
        for inputs, labels in loader:
            optimizer.zero_grad()
            cross_entropy(model(inputs), labels).backward()
            optimizer.step()
        with torch.no_grad():
            return cross_entropy(getattr(model, "module", model)(rows().tensors[0]), rows().tensors[1])

    return epoch


def train(config, trial, wrap=True):
    epoch = parts(config, trial, wrap)
    for _ in trial.epochs():
        loss = epoch()
        if trial.rank == 0:
            trial.report(val_loss=loss)


def unwrapped(config, trial):
    train(config, trial, wrap=False)


def counting_its_own_epochs(config, trial):
    epoch = parts(config, trial)
    for number in range(9):
        if trial.rank and config["trouble"] == "raise":
            raise ValueError("this rank is broken")
        try:
            loss = epoch()
        except RuntimeError:
            time.sleep(3600 * (number < 2))  # gloo notices that a rank has left, where NCCL would wait
            raise
        print(f"rank {trial.rank} has trained epoch {number}", flush=True)
        if trial.rank == 0:
            trial.report(val_loss=loss)


def own_trainer(config, trial):
    from tests.workers.trainers import QUIET, Callback, Lit, lightning

    ranks = {"strategy": "ddp", "devices": 1, "num_nodes": trial.workers}
    options = QUIET | {"logger": False, "enable_checkpointing": False, "callbacks": [Callback(trial)]}
    trainer = lightning.Trainer(max_epochs=trial.max_epochs, **ranks, **options)
    trainer.fit(Lit(config["lr"]), DataLoader(rows(), BATCH), DataLoader(rows(), BATCH))


def linear(config, data):
    return nn.Sequential(nn.Flatten(), nn.BatchNorm1d(64), nn.Linear(64, data.classes))


def killing_a_rank(config, data):
    """Rank 1 dies once, in a promoted trial. Every rank checks where it listens."""
    model, mark = linear(config, data), Path(config["mark"])

    def check(module, _):
        if not distributed.is_initialized():
            return
        sockets = psutil.Process().net_connections()
        addresses = [ipaddress.ip_address(each.laddr.ip) for each in sockets if each.status == "LISTEN"]
        assert all((getattr(each, "ipv4_mapped", None) or each).is_loopback for each in addresses), addresses
        if distributed.get_rank() and module[1].num_batches_tracked == config["at"] and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    model.register_forward_pre_hook(check)
    return model


def large(config, data):
    """It counts as large enough to spread, on a CPU too."""
    from tithe.workers.trainables.data_parallel import FLOPS_A_RANK

    if "TITHE_STORAGE" in os.environ:  # in a worker, and not in the test's own process
        FLOPS_A_RANK["cpu"] = (1, 0, 0)
    layers = [nn.Linear(math.prod(data.shape), 2048), nn.BatchNorm1d(2048), nn.Linear(2048, data.classes)]
    return nn.Sequential(nn.Flatten(), *layers)


def asserting_on_the_device(config, trial):
    """The first trial leaves CUDA as a device-side assert does: every later call in its process fails."""

    def synchronize():
        raise RuntimeError("CUDA error: device-side assert triggered")

    assert os.environ["CUDA_VISIBLE_DEVICES"] == ""
    if config["poison"]:
        torch.cuda.is_initialized, torch.cuda.synchronize = lambda: True, synchronize
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return config["x"]
