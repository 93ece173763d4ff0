"""Triton kernels for `mmwsl.ops.window_max.compute_window_max` on NVIDIA GPUs.

They read contiguous channel vectors in the input's dtype, whereas torchvision's kernel reads one
channel at a time in float32. Shapes: N images, K windows, D channels.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_MAX_BLOCK_SIZE = 512  # channels per Triton program


class CudaWindowMax(torch.autograd.Function):
    """The autograd function of `compute_window_max` on a GPU. Call it through `apply`."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, windows: Tensor) -> Tensor:
        """Compute the maxima, and save their locations if `features` requires a gradient.

        Args:
            ctx: The autograd context.
            features: (N, D, H, W) feature maps.
            windows: (K, 5) integer rows of image index, x1, y1, x2 and y2, with inclusive bounds.

        Returns:
            The (K, D) maxima.
        """
        maps = features.permute(0, 2, 3, 1).contiguous()
        maxima = maps.new_empty(len(windows), maps.shape[3])
        needs_grad = ctx.needs_input_grad[0]
        argmaxes = maxima.new_empty(maxima.shape if needs_grad else 1, dtype=torch.int32)
        windows = windows.contiguous()
        _launch_kernel(
            _compute_maxima, maxima, maps, windows, argmaxes, *maps.shape[:3], needs_grad
        )
        ctx.save_for_backward(argmaxes)
        ctx.shape = maps.shape
        return maxima

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        """Accumulate the gradient at the saved locations, in at least float32.

        Args:
            ctx: The autograd context.
            grad: The (K, D) gradient of the maxima.

        Returns:
            The (N, D, H, W) gradient of `features`, and None for `windows`.
        """
        grad_maps = grad.new_zeros(ctx.shape, dtype=torch.promote_types(grad.dtype, torch.float32))
        _launch_kernel(_accumulate_gradients, grad.contiguous(), *ctx.saved_tensors, grad_maps)
        return grad_maps.to(grad.dtype).permute(0, 3, 1, 2), None


def _launch_kernel(kernel: Any, rows: Tensor, *args: Any) -> None:
    """Launch one program per row and channel block of the (K, D) tensor `rows`."""
    row_count, num_channels = rows.shape
    block_size = min(triton.next_power_of_2(num_channels), _MAX_BLOCK_SIZE)
    grid = row_count, triton.cdiv(num_channels, block_size)
    with torch.cuda.device_of(rows):
        kernel[grid](rows, *args, num_channels, block_size, num_warps=2)


# Specializing on `batch_size`, `height` and `width` could recompile for each new feature-map size.
@triton.jit(do_not_specialize=[4, 5, 6])
def _compute_maxima(
    maxima: tl.tensor,
    maps: tl.tensor,
    windows: tl.tensor,
    argmaxes: tl.tensor,
    batch_size: int,
    height: int,
    width: int,
    STORE_ARGMAX: tl.constexpr,
    NUM_CHANNELS: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    channel = tl.program_id(1) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    channel_mask, window = channel < NUM_CHANNELS, windows + 5 * row
    image = tl.load(window)
    left, right = tl.maximum(tl.load(window + 1), 0), tl.minimum(tl.load(window + 3) + 1, width)
    top, bottom = tl.maximum(tl.load(window + 2), 0), tl.minimum(tl.load(window + 4) + 1, height)
    # A window with an image index out of range is treated as empty.
    bottom = tl.where((image >= 0) & (image < batch_size), bottom, top)
    maximum = tl.full([BLOCK_SIZE], float("-inf"), maps.dtype.element_ty)
    argmax = tl.full([BLOCK_SIZE], -1, tl.int32)
    for y in range(top, bottom):
        for x in range(left, right):
            location = (image * height + y) * width + x
            value = tl.load(maps + location * NUM_CHANNELS + channel, channel_mask)
            argmax = tl.where(value > maximum, location.to(tl.int32), argmax)
            maximum = tl.where(value > maximum, value, maximum)
    is_nonempty = (left < right) & (top < bottom)
    tl.store(maxima + row * NUM_CHANNELS + channel, tl.where(is_nonempty, maximum, 0), channel_mask)
    if STORE_ARGMAX:
        tl.store(argmaxes + row * NUM_CHANNELS + channel, argmax, channel_mask)


@triton.jit
def _accumulate_gradients(
    grad: tl.tensor,
    argmaxes: tl.tensor,
    grad_maps: tl.tensor,
    NUM_CHANNELS: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    channel = tl.program_id(1) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    channel_mask = channel < NUM_CHANNELS
    offset = tl.program_id(0).to(tl.int64) * NUM_CHANNELS + channel
    argmax = tl.load(argmaxes + offset, channel_mask, other=-1).to(tl.int64)
    increment = tl.load(grad + offset, channel_mask).to(grad_maps.dtype.element_ty)
    tl.atomic_add(
        grad_maps + argmax * NUM_CHANNELS + channel, increment, argmax >= 0, sem="relaxed"
    )
