"""A whole study on Parquet images that take ten times its worker's memory cap.

The cap is on a worker's private memory: all that it holds but mapped files, which the kernel can drop. It is
read every 10 ms. A worker that is over it is killed, and the benchmark fails.
"""

import _thread
import argparse
import io
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from PIL import Image
from pyarrow.parquet import ParquetWriter, read_metadata

import tithe

TIMES_THE_CAP, SHARDS, CLASSES = 10, 20, 10
SIDE = 128
GROUP_ROWS = 100  # as Hugging Face writes them
MODEL = '''
from torch import nn


def build(config, data):
    """A model that costs little beside the reading."""
    return nn.Sequential(nn.AvgPool2d(2, 16), nn.Flatten(), nn.Linear(3 * 8 * 8, data.classes))
'''


def pictures(label, rows, rng):
    """A faint pattern for each class, under noise. They are uncompressed, to be as large when decoded."""
    pattern = np.random.default_rng(label).integers(16, size=(SIDE, SIDE, 3), dtype=np.uint8)
    Image.fromarray(pattern).save(file := io.BytesIO(), "PPM")
    header = file.getvalue()[: -pattern.size]
    pixels = (rng.bit_generator.random_raw(rows * pattern.size // 8).view(np.uint8) >> 1).reshape(rows, -1)
    images = [{"bytes": header + each.tobytes(), "path": None} for each in pixels + pattern.ravel()]
    return pa.table({"image": images, "label": [label] * rows})


def write_source(folder, size):
    """Sorted by class, with two shards for each."""
    rng, groups = np.random.default_rng(0), -(-size // (SHARDS * GROUP_ROWS * 3 * SIDE**2))
    schema, plain = pictures(0, 1, rng).schema, {"use_dictionary": False, "write_statistics": False}
    folder.mkdir()
    for shard in range(SHARDS):
        path = folder / f"train-{shard:05}-of-{SHARDS:05}.parquet"
        with ParquetWriter(path, schema, compression="none", **plain) as file:
            for _ in range(groups):
                file.write_table(pictures(shard * CLASSES // SHARDS, GROUP_ROWS, rng))


def disk_bytes(cache, workers):
    """The cache's files, and the workers' temporary ones, which have no names."""
    paths = [
        *cache.rglob("*"),
        *(path for each in workers for path in Path(f"/proc/{each.pid}/fd").iterdir()),
    ]
    stats = {(stat := path.stat()).st_ino: stat for path in paths if str(cache) in os.path.realpath(path)}
    return sum(512 * stat.st_blocks for stat in stats.values())


def watch(cap, cache, peaks):
    workers, looked = [], 0
    while True:
        with suppress(psutil.Error, OSError):
            if time.monotonic() - looked > 1:
                children = psutil.Process().children(recursive=True)
                workers = [each for each in children if "TitheTrial" in " ".join(each.cmdline())]
                looked, peaks["disk"] = time.monotonic(), max(peaks["disk"], disk_bytes(cache, workers))
            for worker in workers:
                memory = worker.memory_info()
                peaks |= Counter(private=memory.rss - memory.shared, resident=memory.rss)
                if memory.rss - memory.shared > cap:
                    worker.kill()
                    return _thread.interrupt_main()  # which cancels the study
        time.sleep(0.01)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=int, default=750, help="in MB")
    parser.add_argument("--source", type=Path, help="a folder to keep the source in, for another run")
    options, peaks = parser.parse_args(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        folder, cap = Path(scratch), options.cap * 10**6
        source = (options.source or folder / "source").absolute()
        if not source.exists():
            write_source(source, TIMES_THE_CAP * cap)
        (folder / "code").mkdir()
        (folder / "code/small.py").write_text(MODEL)
        os.environ |= {"TITHE_HOME": str(folder / "home"), "TITHE_CACHE_GB": "0"}
        threading.Thread(target=watch, args=(cap, folder / "home/cache", peaks), daemon=True).start()
        space = {"optimizer": "adam", "lr": {"low": 1e-3, "high": 1e-2, "log": True}, "batch_size": 32}
        study = tithe.run(
            {
                "data": str(source),
                "code": str(folder / "code"),
                "model": "small:build",
                "search": {
                    "trials": 4,
                    "max_epochs": 1,
                    "space": space,
                },
                "final": {"top": 1, "epochs": 1},
                "resources": {"parallel": 1},
            }
        )
        rows = sum(read_metadata(path).num_rows for path in source.iterdir())
        size = sum(path.stat().st_size for path in source.iterdir())
    print(study)
    if not 0 < peaks["private"] <= cap:
        sys.exit(f"a worker passed the cap, or none was seen: {peaks['private'] / 1e6:.0f} MB")
    sizes = [
        f"{each / 1e6:,.0f} MB" for each in (size, cap, peaks["private"], peaks["resident"], peaks["disk"])
    ]
    header = ["Rows", "Files", "Cap", "Private", "With mapped files", "Disk", "Test accuracy"]
    row = [f"{rows:,}", *sizes, f"{study.final.test_score:.3f}"]
    for each in (header, ["---"] * len(header), row):
        print("| " + " | ".join(each) + " |")


if __name__ == "__main__":
    main()
