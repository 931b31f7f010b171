"""Choices that make training fast on a given device. None depends on a timing, so a seed repeats exactly."""

import ctypes
import platform
import warnings
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from tithe.data.items import Inputs
from tithe.errors import TitheError
from tithe.models.calling import run_model
from tithe.selectors.probe import inference

Precision = Literal["auto", "float32", "bfloat16"]

# Forward operations in a step. Smaller steps lose more to conversions than they gain.
BFLOAT16_FROM_FLOPS = {"cpu": 1e10, "cuda": 2e10}
FLOPS_A_THREAD = 1.6e7  # with less of a step to do, a thread costs more than it gains
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
CUDNN_LAYERS = (nn.modules.conv._ConvNd, nn.RNNBase, torch.jit.ScriptModule)  # the last may hold either


def prepare_process(threads: int) -> None:
    """Set up this process's threads, arithmetic and allocator for training."""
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
    """Return the trial's device, limited to its share of the GPU's memory, which Ray does not enforce."""
    if not gpus:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise TitheError(
            f"the trial was given a GPU that torch {torch.__version__} cannot use. "
            "Install a CUDA build of torch, or set resources.gpus to 0"
        )
    torch.cuda.set_per_process_memory_fraction(float(gpus))
    return torch.device("cuda")


def device_is_usable() -> bool:
    """Return False after an error, such as a device-side assert, that only a new process can recover from."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def choose_layout(model: nn.Module, sample: Tensor) -> torch.memory_format:
    """Put the model in channels-last layout, unless its forward needs the default one, as `view` does.

    On a GPU, padded average pooling needs it too: in channels-last its gradients are wrong, with no error
    (https://github.com/pytorch/pytorch/issues/188344).
    """
    with inference(model):
        if sample.is_cpu or not _pads_average_pooling(
            model, sample.clone(memory_format=torch.contiguous_format)
        ):
            with suppress(RuntimeError):  # or the inputs are no images
                model.to(memory_format=torch.channels_last)(sample.clone(memory_format=torch.channels_last))  # type: ignore[call-overload]
                return torch.channels_last
        model.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return torch.contiguous_format


def _pads_average_pooling(model: nn.Module, sample: Tensor) -> bool:
    # Its modules show branches that only training takes, and its calls show functional and scripted pooling.
    paddings = [each.padding for each in model.modules() if isinstance(each, nn.AvgPool2d)]

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if function is torch.ops.aten.avg_pool2d.default:
                paddings.extend(args[3:4])
            return function(*args, **(kwargs or {}))

    with torch.compiler.set_stance("force_eager"), Recorder():
        model(sample)
    return any(np.any(padding) for padding in paddings)


def set_tf32(precision: Precision, model: nn.Module, device: torch.device) -> bool:
    """Forbid TF32 for `float32`, and otherwise allow it in cuDNN, as torch does. Return whether it is in use.

    The flags belong to the process, so an earlier job or the user's code may have changed them.
    """
    in_cudnn = precision != "float32" and any(isinstance(each, CUDNN_LAYERS) for each in model.modules())
    allow_tf32_in_cudnn(in_cudnn)
    if precision == "float32":
        torch.set_float32_matmul_precision("highest")
    allowed = in_cudnn or torch.backends.cuda.matmul.fp32_precision == "tf32"
    return allowed and device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def allow_tf32_in_cudnn(allowed: bool) -> None:
    """Set both of torch's interfaces: where they disagree, reading the older one raises."""
    cudnn: Any = torch.backends.cudnn
    cudnn.allow_tf32 = allowed
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "tf32" if allowed else "ieee"


def wants_bfloat16(
    precision: Precision, model: nn.Module, sample: Inputs, batch_size: int, device: torch.device
) -> bool:
    """Return whether to train in bfloat16: if asked, or for large steps on a device that is fast at it."""
    if precision != "auto":
        return precision == "bfloat16"
    on_gpu = device.type == "cuda"
    fast = torch.cuda.is_bf16_supported(False) if on_gpu else torch.cpu._is_amx_tile_supported()
    return fast and step_flops(model, sample, batch_size) >= BFLOAT16_FROM_FLOPS[device.type]


def step_flops(model: nn.Module, sample: Inputs, batch_size: int) -> float:
    """Count the floating-point operations of a batch's forward pass."""
    with (
        inference(model),
        warnings.catch_warnings(action="ignore"),
        torch.compiler.set_stance("force_eager"),  # what torch.compile met under the counter would stay eager
        torch.enable_grad(),  # the counter sees nothing of a transformer's fused inference,
        torch.backends.mkldnn.flags(enabled=False),  # nor of oneDNN's LSTM
        FlopCounterMode(display=False) as counter,
    ):
        run_model(model, sample)
    return float(counter.get_total_flops() / len(sample) * batch_size)
