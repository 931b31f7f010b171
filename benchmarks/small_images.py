"""The image sets at half size, at which two cores can afford the comparisons."""

from pathlib import Path

from benchmarks.common import RUNS
from benchmarks.race.course import SIDES
from tithe.data.loading import DataPlan, prepare_splits
from tithe.data.sources import Source
from tithe.workers.tuning import prepare_process


def add_folder_arguments(parser, names):
    for name in names:
        files = "Parquet files" if name == "cifar10" else "four gzipped files"
        parser.add_argument(
            name, type=lambda text: str(Path(text).resolve()), help=f"a folder with its {files}"
        )


def small_splits(name, folder, seed):
    """It readies the process as a one-thread worker too."""
    prepare_process(threads=1)
    source = Source(folder if name == "cifar10" else name, Path(folder), resize=SIDES[name])
    return prepare_splits(DataPlan(source), seed, RUNS / "cache")
