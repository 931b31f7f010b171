"""Running several trials at once in one process, to fill a GPU that one small model leaves idle.

Each member is an ordinary job in a thread of its own. Only one thread runs at a time, so each has the global
generators to itself and ends exactly as it would alone. Their kernels overlap, each on its own CUDA stream.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

from tithe.data.device import allowed_gpu_bytes
from tithe.workers.graphs import cuda_generator
from tithe.workers.random_state import get_random_state, set_random_state
from tithe.workers.row_limit import without_retries
from tithe.workers.tuning import allow_tf32_in_cudnn

STEPS_A_TURN = 16
MEMORY_MARGIN = 2  # times a member's peak, for the graph's own copy of the activations
CPU = torch.device("cpu")

Result = TypeVar("Result")
Member = Callable[[Callable[[], None]], Result]  # is given a function to call between its steps


def run_together(members: Sequence[Member[Result]], device: torch.device) -> list[Result]:
    """Run the members in turns, and return their results in order."""
    turns = [threading.Semaphore(0) for _ in members]
    waiting = deque(turns)

    def hand_over() -> None:
        if waiting:
            waiting.popleft().release()

    def run(member: Member[Result], turn: threading.Semaphore) -> Result:
        steps = 0

        def between_steps() -> None:
            nonlocal steps
            steps += 1
            if waiting and not steps % STEPS_A_TURN:
                with _keeping_globals(device):
                    waiting.append(turn)
                    hand_over()
                    turn.acquire()

        turn.acquire()
        try:
            torch.set_flush_denormal(True)  # as `prepare_process` did, for its own thread
            with _own_stream(device), without_retries():
                return member(between_steps)
        finally:
            hand_over()

    hand_over()
    with ThreadPoolExecutor(len(members)) as pool:
        return list(pool.map(run, members, turns))


def room_for_members() -> int:
    """Count the trials like the last one that this process's share of the GPU's memory could hold."""
    return int(allowed_gpu_bytes() / (MEMORY_MARGIN * torch.cuda.max_memory_allocated()))


@contextmanager
def _own_stream(device: torch.device) -> Iterator[None]:
    if device.type != "cuda":
        yield
        return
    # The data may still be on its way. And a member's first turn times its latency and its step.
    torch.cuda.synchronize()
    # A graph keeps the state that it was recorded with, and replays that overlap must not share one.
    cuda_generator().graphsafe_set_state(cuda_generator().clone_state())
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        yield
    stream.synchronize()


@contextmanager
def _keeping_globals(device: torch.device) -> Iterator[None]:
    cudnn: Any = torch.backends.cudnn
    on_host, tf32 = get_random_state(CPU), cudnn.conv.fp32_precision == "tf32"
    on_device: Any = cuda_generator().graphsafe_get_state() if device.type == "cuda" else None
    yield
    allow_tf32_in_cudnn(tf32)
    set_random_state(on_host, CPU)
    if on_device:
        cuda_generator().graphsafe_set_state(on_device)
