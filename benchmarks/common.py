"""Shared by the benchmarks of the training core, which need only torch and NumPy."""

import json
import multiprocessing
import platform
import statistics
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from tithe.data.dataset import DataInfo, Examples, Split, Splits
from tithe.data.device import DeviceData
from tithe.data.readers.idx import read_images
from tithe.workers.pretraining import Pretraining

RUNS = Path(__file__).with_name("runs")
REPEATS = 3  # after one run to warm up


class PlainPretraining(Pretraining):
    """With GLISTER's check off, or on clean data it would all but equal redrawn random subsets."""

    def subset(self, full_q):
        selector, fraction = super().subset(full_q)
        return (replace(selector, check=False) if self.selector == "glister" else selector), fraction


def read_mnist_layout(root):
    """The training and test images of a folder with MNIST's four gzipped files."""
    return [
        read_images(Path(root, f"{part}-images-idx3-ubyte.gz"), Path(root, f"{part}-labels-idx1-ubyte.gz"))
        for part in ("train", "t10k")
    ]


def noise_data(rows, shape, device):
    """So many training rows, and as many held out. Speed does not depend on the pixels."""
    pixels = np.random.default_rng(0).integers(256, size=(2 * rows, *shape), dtype=np.uint8)
    images = Examples(pixels, np.arange(2 * rows) % 10)
    parts = [Split(images, each) for each in np.split(np.arange(2 * rows), [rows, 3 * rows // 2])]
    info = DataInfo((shape[2], *shape[:2]), 10, (0.5,) * shape[2], (0.29,) * shape[2])
    return DeviceData(Splits(*parts, parts[-1], info), device)


def hardware(device):
    name = torch.cuda.get_device_name() if device == "cuda" else platform.machine()
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}, torch {torch.__version__}"


def median_seconds(epoch, device):
    times = []
    for _ in range(1 + REPEATS):
        started = time.perf_counter()
        epoch()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def resumable(path, function, runs, processes=2):
    """`function(*run)` by run. Those that `path` has are not worked out again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    done = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        pending = {pool.submit(function, *run): repr(run) for run in runs if repr(run) not in done}
        for future in as_completed(pending):
            if error := future.exception():  # the other runs are still worth keeping
                traceback.print_exception(error)
                continue
            done[pending[future]] = future.result()
            with path.open("a") as file:
                print(json.dumps([pending[future], future.result()]), file=file)
    return {run: done[repr(run)] for run in runs}
