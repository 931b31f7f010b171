"""What every entrant in the race is given: data, network, space and budget."""

import json
import sys
from dataclasses import dataclass

DATA = ["fashion-mnist", "cifar10"]
SIDES = {"fashion-mnist": 14, "mnist": 14, "cifar10": 16}  # half size, or two cores would take all day
NETWORK = {"channels": 8, "hidden": 128, "batch_size": 128}  # fixed, so nobody gains by a smaller one
SPACE = {
    "lr": {"low": 1e-3, "high": 0.3, "log": True},
    "momentum": {"low": 0.5, "high": 0.95, "log": False},
    "weight_decay": {"low": 1e-5, "high": 3e-3, "log": True},
    "dropout": {"low": 0.0, "high": 0.6, "log": False},
}
TRIALS, MIN_EPOCHS, MAX_EPOCHS, ETA = 40, 1, 10, 3
REPORTS = ETA**2  # a peer validates only as often as its shortest rung needs
CORES = 2


def data_section(name, folder, full_size=False):
    """CIFAR-10 comes as Parquet files, and the others as their publishers have them."""
    source = {"source": folder} if name == "cifar10" else {"source": name, "root": folder}
    return source | {"resize": None if full_size else SIDES[name]}


@dataclass(frozen=True)
class Entry:
    data: str  # one of DATA
    folder: str
    seed: int
    home: str  # Tithe's, with the decoded images that all entrants read
    scratch: str
    share: float = 1.0  # of the epochs, in the search
    full_size: bool = False

    @property
    def section(self):
        return data_section(self.data, self.folder, self.full_size)

    @classmethod
    def from_arguments(cls):
        return cls(**json.loads(sys.argv[1]))
