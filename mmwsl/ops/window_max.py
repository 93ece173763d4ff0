"""Max pooling of feature maps over arbitrary rectangular windows.

Shapes: N images, K windows, D channels. The CPU kernels are here, and the Triton kernels are in
`mmwsl.ops.window_max_cuda`.
"""

import os
import sysconfig
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import roi_pool

from mmwsl.ops.cpu.utils import allocate_large_tensor
from mmwsl.ops.jit import compile_kernel

_MIN_CHANNELS_PER_THREAD = 64


def compute_window_max(features: Tensor, windows: Tensor) -> Tensor:
    """Compute the per-channel maximum of feature maps over each window.

    Locations outside the map are excluded, and a window with no location inside it gives 0. In a
    tie, the first location in row-major order receives the gradient.

    Args:
        features: (N, D, H, W) feature maps.
        windows: (K, 5) integer rows of image index, x1, y1, x2 and y2, in feature-map locations
            with inclusive bounds.

    Returns:
        The (K, D) maxima, in the dtype of `features`.

    Raises:
        IndexError: If an image index is out of range. This is checked only on a CPU.
    """
    use_kernel = not torch.jit.is_tracing()  # FLOP counters trace, and sizes are then tensors
    if use_kernel and features.is_cuda and _is_triton_available(features.device):
        from mmwsl.ops.window_max_cuda import CudaWindowMax

        return CudaWindowMax.apply(features, windows)
    promoted = features if features.dtype == torch.float64 else features.float()
    if use_kernel and features.is_cpu:
        maxima = _CpuWindowMax.apply(promoted, *_deduplicate_windows(windows, features.shape))
    else:
        maxima = roi_pool(promoted, windows.to(promoted.dtype), output_size=1).flatten(1)
    return maxima.to(features.dtype)


@cache
def _is_triton_available(device: torch.device) -> bool:
    """Check whether the Triton kernels can run on `device`.

    Triton is installed with torch on Linux. It needs a recent GPU, and a C compiler and Python's
    headers to build its launcher.
    """
    compiler = os.environ.get("CC") or which("gcc") or which("clang")
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    is_recent = torch.__version__ >= "2.4" and torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(compiler and has_headers and is_recent and find_spec("triton"))


def _deduplicate_windows(windows: Tensor, shape: torch.Size) -> tuple[Tensor, Tensor]:
    """Return the unique windows, clipped and with exclusive upper bounds, and the inverse indices.

    Among the bins of an image's proposals, each window occurs about six times.
    """
    batch_size, _, height, width = shape
    if len(windows) and not 0 <= windows[:, 0].min() <= windows[:, 0].max() < batch_size:
        raise IndexError(f"`windows` has an image index out of range for a batch of {batch_size}")
    sizes = batch_size, width + 1, height + 1, width + 1, height + 1
    exclusive_windows = (windows + torch.tensor([0, 0, 0, 1, 1])).numpy()
    # Encode each window as one integer, which also clips it to the map.
    keys = torch.from_numpy(np.ravel_multi_index(exclusive_windows.T, sizes, "clip"))
    unique_keys, inverse = keys.unique(sorted=True, return_inverse=True)
    unique_windows = np.stack(np.unravel_index(unique_keys.numpy(), sizes), axis=1)
    return torch.from_numpy(unique_windows), inverse


class _CpuWindowMax(torch.autograd.Function):
    """Reads contiguous channel vectors, whereas torchvision's CPU kernel reads one channel."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, windows: Tensor, inverse: Tensor) -> Tensor:
        maps = features.permute(0, 2, 3, 1).contiguous()
        maxima = allocate_large_tensor(maps, len(windows), maps.shape[3])
        _run_in_threads(_compute_maxima, maps, windows, maxima)
        ctx.save_for_backward(maps, windows, maxima, inverse)
        outputs = allocate_large_tensor(maps, len(inverse), maps.shape[3])
        return torch.index_select(maxima, 0, inverse, out=outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        maps, windows, maxima, inverse = ctx.saved_tensors
        grad_maxima = allocate_large_tensor(maxima, *maxima.shape).zero_()
        grad_maxima.index_add_(0, inverse, grad)
        grad_maps = torch.zeros_like(maps)
        _run_in_threads(_accumulate_gradients, maps, windows, maxima, grad_maxima, grad_maps)
        return grad_maps.permute(0, 3, 1, 2), None, None


def _run_in_threads(kernel: Callable[..., None], maps: Tensor, *tensors: Tensor) -> None:
    """Run a kernel on up to torch's thread count. Disjoint channel ranges prevent data races."""
    arrays = [tensor.detach().numpy() for tensor in (maps, *tensors)]
    num_channels = maps.shape[3]
    thread_count = max(1, min(torch.get_num_threads(), num_channels // _MIN_CHANNELS_PER_THREAD))
    if thread_count == 1:
        return kernel(*arrays, 0, num_channels)
    bounds = [num_channels * index // thread_count for index in range(thread_count + 1)]
    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(lambda start, stop: kernel(*arrays, start, stop), bounds, bounds[1:]))


@compile_kernel()
def _compute_maxima(
    maps: np.ndarray, windows: np.ndarray, maxima: np.ndarray, start: int, stop: int
) -> None:
    """Write each window's maximum of the (N, H, W, D) maps to channels `start:stop` of `maxima`."""
    for k in range(len(windows)):
        image, left, top, right, bottom = windows[k]
        maximum = maxima[k, start:stop]
        maximum[:] = -np.inf if left < right and top < bottom else 0
        for y in range(top, bottom):
            for x in range(left, right):
                values = maps[image, y, x, start:stop]
                for d in range(len(maximum)):
                    maximum[d] = values[d] if values[d] > maximum[d] else maximum[d]


@compile_kernel()
def _accumulate_gradients(
    maps: np.ndarray,
    windows: np.ndarray,
    maxima: np.ndarray,
    grad_maxima: np.ndarray,
    grad_maps: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add each window's gradient to `grad_maps` at the first location that equals its maximum."""
    remaining_grad = np.empty(stop - start, maps.dtype)
    zero = maps.dtype.type(0)
    for k in range(len(windows)):
        image, left, top, right, bottom = windows[k]
        maximum, window_grad = maxima[k, start:stop], grad_maxima[k, start:stop]
        for d in range(len(maximum)):
            remaining_grad[d] = window_grad[d]
        for y in range(top, bottom):
            for x in range(left, right):
                values, grad = maps[image, y, x, start:stop], grad_maps[image, y, x, start:stop]
                for d in range(len(maximum)):
                    increment = remaining_grad[d] if values[d] == maximum[d] else zero
                    grad[d] += increment
                    remaining_grad[d] -= increment
