"""Preparation time and a worker's private memory, at Fashion-MNIST's size and at ten times that."""

import argparse
import multiprocessing
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import hardware, print_table, read_mnist_layout
from tithe.data.loading import DataPlan, prepare_splits
from tithe.data.sources import Source

COPIES = [1, 3, 10]


def private_bytes():
    """Without the mapped files, which workers share and the kernel can drop."""
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared


def watched(action, *arguments):
    """Its seconds, and the peak of private memory, in a process of its own."""
    peak = 0

    def watch():
        nonlocal peak
        while True:
            peak = max(peak, private_bytes())
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started, peak


def prepare(path):
    return prepare_splits(DataPlan(Source(str(path), path.parent)), 0, path.parent / "cache")


def work(path):
    import torch

    from tithe.data.device import DeviceData
    from tithe.selectors.glister import Glister
    from tithe.workers.recipe import Recipe
    from tithe.workers.trainables.training import Training
    from tithe.workers.tuning import prepare_process

    prepare_process(threads=1)
    data = DeviceData(prepare(path), torch.device("cpu"))
    training = Training.of(Recipe("cnn", {"channels": 8}, Glister(check=False), 2, seed=0), data)
    training.train_until(2)
    training.device_model.evaluate(data.validation)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="a folder with the four files of Fashion-MNIST")
    images, rows = read_mnist_layout(parser.parse_args().root)[0], []
    for copies in COPIES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.npz")
            np.savez_compressed(
                path, x=np.tile(images.inputs, (copies, 1, 1, 1)), y=np.tile(images.labels, copies)
            )
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
                first, again, worker = (
                    pool.submit(watched, action, path).result() for action in (prepare, prepare, work)
                )
        sizes = [f"{size / 1e6:.0f} MB" for size in (copies * images.inputs.nbytes, first[1], worker[1])]
        rows.append([copies * len(images.labels), f"{first[0]:.2f} s", f"{again[0]:.2f} s", *sizes])
    print(hardware("cpu"), "\n")
    print_table(
        ["Rows", "First preparation", "Later ones", "Decoded", "Preparing, private", "Worker, private"], rows
    )


if __name__ == "__main__":
    main()
