"""The image sets at half size, at which two cores can afford the comparisons."""

from pathlib import Path

from benchmarks.common import RUNS
from tithe.data.loading import DataPlan, prepare_splits
from tithe.data.sources import Source
from tithe.settings import Home
from tithe.workers.tuning import prepare_process

SIDES = {"fashion-mnist": 14, "mnist": 14, "cifar10": 16}


def data_section(name, folder):
    """CIFAR-10 comes as Parquet files, and the others as their publishers have them."""
    source = {"source": folder} if name == "cifar10" else {"source": name, "root": folder}
    return source | {"resize": SIDES[name]}


def add_folder_arguments(parser, names):
    for name in names:
        files = "Parquet files" if name == "cifar10" else "four gzipped files"
        parser.add_argument(
            name, type=lambda text: str(Path(text).resolve()), help=f"a folder with its {files}"
        )


def study_splits(section, seed, home):
    """What a study with that data section, seed and home has, from the same cache."""
    source = Source(section["source"], Path(section.get("root", home.downloads)), resize=section["resize"])
    return prepare_splits(DataPlan(source), seed, home.cache)


def small_splits(name, folder, seed):
    """It readies the process as a one-thread worker too."""
    prepare_process(threads=1)
    return study_splits(data_section(name, folder), seed, Home(RUNS))
