"""Sharded Parquet sources, with the limits of streaming lowered to suit them."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from pyarrow.parquet import write_table

from tests.data_files import encoded
from tests.specs import spec_of
from tests.synthetic import patterns
from tithe.data.device import DeviceData
from tithe.data.streaming import scan, splits
from tithe.workers import streamed_data
from tithe.workers.study_data import load_splits

WINDOW_BYTES = 2**13


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(streamed_data, "STREAMED_BYTES", 1)
    monkeypatch.setattr(scan, "FEWEST_SAMPLED", 100)
    monkeypatch.setattr(splits, "WINDOW_BYTES", WINDOW_BYTES)
    monkeypatch.setenv("TITHE_CACHE_GB", "0")
    monkeypatch.delenv("TITHE_STORAGE", raising=False)


def table(rows=4000, seed=0):
    """Sorted by its three classes, which follow from two columns."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows)).round(5)
    frame = pd.DataFrame({"a": a, "b": b, "town": rng.choice(["Ayr", "Bath", "Cork"], rows)})
    frame["label"] = np.array(["low", "middle", "top"])[np.digitize(a + b, [-0.6, 0.6])]
    return frame.sort_values("label", kind="stable", ignore_index=True)


def images(rows=600, **shape):
    """Sorted by class too."""
    examples = patterns(rows, **shape)
    order = np.argsort(examples.labels, kind="stable")
    pictures = [{"bytes": encoded(each.squeeze(), "BMP"), "path": None} for each in examples.inputs[order]]
    return pd.DataFrame({"image": pictures, "label": examples.labels[order]})


def write_shards(folder, frame, shards=8, group_rows=100, split="train"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), shards)):
        part = pa.Table.from_pandas(frame.iloc[rows], preserve_index=False)
        write_table(
            part, folder / f"{split}-{number:05}-of-{shards:05}.parquet", group_rows, compression="none"
        )
    return folder


def loaded(source, home, fingerprint=None, **keys):
    spec = spec_of(data={"source": str(source), **keys}, model="mlp")
    return load_splits(spec, home, "study", fingerprint)


def cached(source, home, **keys):
    """The same source, decoded whole."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streamed_data, "STREAMED_BYTES", 2**60)
        return loaded(source, home, **keys)


def on_cpu(found):
    return DeviceData(found, torch.device("cpu"))


@contextmanager
def counting_relay(port):
    """Relays to a port on loopback. It gives its own, and a list of the sizes of what comes back."""
    sizes = []

    def relay(source, target, counted):
        with suppress(OSError):
            while content := source.recv(2**16):
                counted.append(len(content))
                target.sendall(content)
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=relay, args=(self.request, server, []), daemon=True).start()
                relay(server, self.request, sizes)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 64

    with Server(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield listener.server_address[1], sizes
        finally:
            listener.shutdown()
