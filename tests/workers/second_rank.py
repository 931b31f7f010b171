"""A process for rank 1, while the test's own is rank 0."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import torch


def second_process():
    """A fork has its imports already, but CUDA does not survive one."""
    return ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn" if torch.cuda.is_available() else "fork")
    )
