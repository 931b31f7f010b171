"""A local Ray's two fork servers: one for drivers, and one with torch for workers.

Neither runs any of a study's code, so each fork is as new as a process that imported the modules itself.
"""

import ctypes
import gc
import importlib
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

from tithe.executors.fork_server import ForkServer, fork
from tithe.executors.ray_private import run_worker, setproctitle

SHARED_MODULES = ("tithe.executors.ray_worker",)
WORKER_MODULES = ("torch._dynamo", "tithe.workers.runner")
DRIVER_MODULES = (
    "tithe.executors.ray_driver",
    "tithe.executors.job_log",
    "sklearn.gaussian_process",  # or the default search would stop for a second to import it
    "sqlalchemy.dialects.sqlite",
)
# Only some studies need these, so they are imported while none is running.
SEARCH_MODULES = ("tithe.search.searchers.bohb",)
# Thread pools and CUDA do not survive a fork. A fork gets its client's variables in place of these.
WHILE_IMPORTING = {"OMP_NUM_THREADS": "1", "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
CUDA_ERROR_NOT_INITIALIZED = 3


class ForkServers(NamedTuple):
    """The scripts that start a driver and a worker, and a process that ends if either server does."""

    driver: Path
    worker: Path
    pid: int


def start_fork_servers(scratch: Path) -> ForkServers:
    """Start both servers, which then import while Ray starts. This process must have no other threads."""
    scripts = scratch / "driver", scratch / "worker"
    drivers, workers = map(ForkServer, scripts)
    if not (pid := fork()):
        _serve(drivers, workers)
    drivers.close()
    workers.close()
    return ForkServers(*scripts, pid)


def _serve(drivers: ForkServer, workers: ForkServer) -> NoReturn:
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())  # the controller must see the host end
    setproctitle("tithe: fork server for drivers")
    os.environ.update(WHILE_IMPORTING | dict(os.environ))
    _preload(SHARED_MODULES)
    if fork():
        workers.close()
        _preload(DRIVER_MODULES)
        drivers.serve(_run_module, [partial(_preload, [name]) for name in SEARCH_MODULES])
    drivers.close()
    setproctitle("tithe: fork server for workers")
    _preload(WORKER_MODULES)
    workers.serve(_run_worker)


def _preload(modules: Iterable[str]) -> None:
    gc.disable()  # what imports make lives for ever
    for name in modules:
        with suppress(Exception):  # the fork that needs it fails too, and says why in its study's log
            importlib.import_module(name)
    gc.freeze()  # or each fork's collections would copy the pages that they share
    gc.enable()


def _run_module(arguments: list[str]) -> None:
    """Call the `main` of the module that `-m MODULE ARGUMENTS` names."""
    setproctitle(" ".join([sys.executable, *arguments]))
    sys.argv = arguments[1:]
    importlib.import_module(sys.argv[0]).main()


def _run_worker(arguments: list[str]) -> None:
    if torch := sys.modules.get("torch"):  # or every worker's unseeded draws would be the same
        torch.default_generator.seed()
        importlib.import_module("numpy.random").seed()
    run_worker(arguments, afresh=_cuda_has_started())


def _cuda_has_started() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != CUDA_ERROR_NOT_INITIALIZED)
