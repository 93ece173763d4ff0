"""A CPU linear layer that skips zero inputs.

After ReLU and dropout, about five in six inputs of fc6 and fc7 are 0, and so are the gradients of
their outputs. Omitting those terms does not change any sum.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, linear

from mmwsl.ops.cpu.utils import allocate_large_tensor, is_cpu_fp32
from mmwsl.ops.jit import compile_kernel

_MIN_WEIGHT_COUNT = 2**22  # in a smaller layer, finding the zeros costs more than it saves
_MAX_DENSITY = 0.35  # with a larger fraction of nonzero values, a dense product is faster
_TILE_ROWS, _TILE_COLUMNS = 2048, 32  # a tile of 256 kB fits in one core's cache
_PANEL_COLUMNS = 256  # columns per write to the output; narrow writes to a wide matrix are slow


def apply_sparse_linear(inputs: Tensor, weight: Tensor) -> Tensor:
    """Apply a linear layer without a bias, skipping zeros in the forward and backward passes.

    The fast path applies to large layers in float32 on a CPU. Any other input goes to
    `torch.nn.functional.linear`.

    Args:
        inputs: The (R, in_features) input.
        weight: The (out_features, in_features) weight.

    Returns:
        The (R, out_features) product `inputs @ weight.T`.
    """
    if is_cpu_fp32(inputs) and weight.numel() >= _MIN_WEIGHT_COUNT:
        outputs = _SparseProduct.apply(inputs, weight.detach())
        return _WeightGradient.apply(outputs, inputs.detach(), weight)
    return linear(inputs, weight)


def multiply_sparse(left: Tensor, right: Tensor) -> Tensor:
    """Multiply two CPU matrices in time proportional to the nonzero count of the first.

    The density of `left` is estimated from at most 64 rows. If it is too high, a dense product is
    used.

    Args:
        left: An (M, K) matrix in strided layout, most of whose values are 0.
        right: A (K, N) matrix.

    Returns:
        The (M, N) product `left @ right`.
    """
    sampled_rows = left[:: 1 + len(left) // 64]
    if not left.numel() or (sampled_rows != 0).float().mean() > _MAX_DENSITY:
        return left @ right
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        dense_blocks = (block.numpy() for block in left.detach().split(_TILE_ROWS, 1))
        csr_arrays = pool.map(_convert_to_csr, dense_blocks)
        csr_blocks = [list(map(torch.from_numpy, arrays)) for arrays in csr_arrays]
    product = allocate_large_tensor(left, len(left), right.shape[1])
    for panel, target in zip(right.split(_PANEL_COLUMNS, 1), product.split(_PANEL_COLUMNS, 1)):
        strips = [_multiply_strip(csr_blocks, strip) for strip in panel.split(_TILE_COLUMNS, 1)]
        target.copy_(torch.cat(strips, dim=1))
    return product


def _multiply_strip(csr_blocks: list[list[Tensor]], strip: Tensor) -> Tensor:
    """Multiply the left matrix, given as CSR column blocks, by a few columns of the right one.

    Each row of the product is a weighted sum of rows of `strip`, which `embedding_bag` computes.
    """
    tiles = strip.contiguous().split(_TILE_ROWS)
    partial_products = (
        embedding_bag(columns, tile, row_offsets, mode="sum", per_sample_weights=values)
        for (row_offsets, columns, values), tile in zip(csr_blocks, tiles)
    )
    return reduce(Tensor.add_, partial_products)


class _SparseProduct(torch.autograd.Function):
    """Computes `inputs @ weight.T` and the gradient of `inputs`."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(weight)
        return multiply_sparse(inputs, weight.T)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return multiply_sparse(grad, *ctx.saved_tensors), None


class _WeightGradient(torch.autograd.Function):
    """Returns `outputs` unchanged and computes the gradient of `weight`.

    It is a separate autograd node so that `inputs` is freed before its gradient, which is equally
    large, is allocated.
    """

    @staticmethod
    def forward(ctx: Any, outputs: Tensor, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(inputs)
        ctx.mark_dirty(outputs)
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, Tensor | None]:
        if not ctx.needs_input_grad[2]:
            return grad, None, None
        return grad, None, multiply_sparse(grad.T, *ctx.saved_tensors)


@compile_kernel()
def _convert_to_csr(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row start offsets, column indices and values of the nonzero elements."""
    row_offsets = np.empty(len(matrix), np.int32)
    columns, values = np.empty(matrix.size, np.int32), np.empty(matrix.size, matrix.dtype)
    count = 0
    for row in range(len(matrix)):
        row_offsets[row] = count
        for column in range(matrix.shape[1]):
            # Branch-free: a zero is written too, and the next element overwrites it.
            columns[count], values[count] = column, matrix[row, column]
            count += matrix[row, column] != 0
    return row_offsets, columns[:count].copy(), values[:count].copy()
