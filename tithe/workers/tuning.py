"""Choices that make training fast on a given device. None depends on a timing, so a seed repeats exactly."""

import ctypes
import platform
import warnings
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from tithe.data.dataset import DataInfo
from tithe.errors import TitheError
from tithe.models.outputs import check_outputs
from tithe.selectors.probe import inference

Precision = Literal["auto", "float32", "bfloat16"]

BFLOAT16_FROM_FLOPS = 1e10  # forward operations per step; small steps lose more to conversions than they gain
FLOPS_A_THREAD = 1.6e7  # with less of a step to do, a thread costs more than it gains
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def prepare_process(threads: int) -> None:
    torch.set_num_threads(threads)
    for kind in (np.float32, np.float64):
        np.finfo(kind)  # NumPy warns if it first looks once denormals are flushed
    torch.set_flush_denormal(True)  # decayed weights otherwise slow a CPU many times over
    torch.backends.cudnn.deterministic = True
    torch.optim.SGD([torch.zeros(1)])  # the first optimiser imports for seconds; that is no trial's time
    if platform.libc_ver()[0] == "glibc":
        # By default each large activation is handed back to the kernel and faulted in again a step later.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 256 * 2**20)


def claim_device(gpus: float) -> torch.device:
    """Ray shows a worker only the GPU that it assigned, but leaves keeping to a fraction to the worker."""
    if not gpus:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise TitheError(
            f"the trial was given a GPU that torch {torch.__version__} cannot use. "
            "Install a CUDA build of torch, or set resources.gpus to 0"
        )
    torch.cuda.set_per_process_memory_fraction(float(gpus))
    return torch.device("cuda")


def choose_layout(model: nn.Module, sample: Tensor, info: DataInfo) -> torch.memory_format:
    """Put the model in channels-last layout, unless its forward needs the default one, as `view` does."""
    with inference(model):
        try:
            layout = torch.channels_last
            returned = model.to(memory_format=layout)(sample.clone(memory_format=layout))  # type: ignore[call-overload]
        except RuntimeError:  # or the inputs are no images
            layout = torch.contiguous_format
            returned = None
        if returned is None:  # outside the handler, so that the model's own error stands alone
            returned = model.to(memory_format=layout)(sample.clone(memory_format=layout))  # type: ignore[call-overload]
    check_outputs(returned, len(sample), info)
    return layout


def wants_bfloat16(precision: Precision, model: nn.Module, sample: Tensor, batch_size: int) -> bool:
    if precision != "auto":
        return precision == "bfloat16"
    if sample.is_cuda or not torch.cpu._is_amx_tile_supported():  # on a GPU its gain is unmeasured
        return False
    return step_flops(model, sample, batch_size) >= BFLOAT16_FROM_FLOPS


def step_flops(model: nn.Module, sample: Tensor, batch_size: int) -> float:
    """Of a batch's forward pass."""
    with (
        inference(model),
        warnings.catch_warnings(action="ignore"),
        torch.compiler.set_stance("force_eager"),  # what torch.compile met under the counter would stay eager
        torch.enable_grad(),  # the counter sees nothing of a transformer's fused inference,
        torch.backends.mkldnn.flags(enabled=False),  # nor of oneDNN's LSTM
        FlopCounterMode(display=False) as counter,
    ):
        model(sample)
    return float(counter.get_total_flops() / len(sample) * batch_size)
