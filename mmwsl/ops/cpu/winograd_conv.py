"""3 x 3 convolution by Winograd's algorithm, which needs a fifth of the multiplications.

Tiles of the input are transformed, multiplied by the transformed kernels, and transformed back.
All three steps are matrix products. Internally, feature maps are channels-last (N, H, W, D), so
that extracting a tile copies contiguous channel vectors.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from mmwsl.ops.cpu.utils import allocate_large_tensor, is_cpu_fp32

_MIN_CHANNELS = 64  # with fewer input channels, the transforms cost more than they save
_TILES_PER_BAND = 128  # tiles that are processed together; they fit in the CPU cache
_INTERPOLATION_POINTS = 0, 1, -1, 2, -2, 0.5, -0.5  # the eighth point is infinity
_INPUT_TILE_SIZE, _OUTPUT_TILE_SIZE = 8, 6


def _build_vandermonde(coefficient_count: int) -> Tensor:
    """Build the matrix that maps polynomial coefficients to values at the interpolation points."""
    points = torch.tensor(_INTERPOLATION_POINTS).double()
    powers = points[:, None] ** torch.arange(coefficient_count)
    return torch.cat([powers, torch.eye(coefficient_count)[-1:]])


# F(6, 3) (Lavin and Gray, CVPR 2016). Along one axis:
#   products = (_KERNEL_TRANSFORM @ 3 weights) * (_INPUT_TRANSFORM @ 8 inputs)
#   6 outputs = _OUTPUT_TRANSFORM.T @ products
_KERNEL_TRANSFORM = _build_vandermonde(3).float()
_OUTPUT_TRANSFORM = _build_vandermonde(_OUTPUT_TILE_SIZE).float()
_INPUT_TRANSFORM = _build_vandermonde(_INPUT_TILE_SIZE).inverse().T.contiguous().float()


class WinogradConv2d(nn.Conv2d):
    """A replacement for `nn.Conv2d`, with the same constructor, that uses Winograd's algorithm.

    The fast path applies in float32 on a CPU to a 3 x 3 kernel with at least 64 input channels,
    one group, and a stride, dilation and zero padding of 1. Its output and gradients equal those
    of `nn.Conv2d` up to rounding.
    """

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the convolution.

        Args:
            inputs: The (N, in_channels, H, W) feature maps.

        Returns:
            The (N, out_channels, H_out, W_out) feature maps.
        """
        geometry = self.kernel_size, self.stride, self.padding, self.dilation, self.groups
        is_supported = (
            geometry == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and self.padding_mode == "zeros"
        )
        if is_supported and is_cpu_fp32(inputs) and self.in_channels >= _MIN_CHANNELS:
            maps, kernels = inputs.permute(0, 2, 3, 1), self.weight.permute(2, 3, 0, 1)
            return _WinogradConvolution.apply(maps, kernels, self.bias)
        return super().forward(inputs)


class _WinogradConvolution(torch.autograd.Function):
    """Takes channels-last (N, H, W, D) feature maps and returns channels-first ones."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(maps, kernels)
        # Detach the result: autograd rejects an in-place ReLU on a view that is created here.
        return _convolve_maps(maps, kernels, bias).permute(0, 3, 1, 2).detach()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (maps, kernels), needs_grad = ctx.saved_tensors, ctx.needs_input_grad
        grad = grad.permute(0, 2, 3, 1)
        return (
            _convolve_maps(grad, kernels.flip(0, 1).mT, None) if needs_grad[0] else None,
            _compute_kernel_grad(maps, grad) if needs_grad[1] else None,
            grad.sum(dim=(0, 1, 2)) if needs_grad[2] else None,
        )


def _convolve_maps(maps: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
    """Convolve (N, H, W, in_channels) maps with (3, 3, out_channels, in_channels) kernels."""
    transformed_kernels = _transform_tiles(_KERNEL_TRANSFORM, kernels).flatten(0, 1).mT
    outputs = allocate_large_tensor(maps, *maps.shape[:3], kernels.shape[2])
    for image, rows in _iter_bands(maps):
        products = _transform_band(maps[image], rows, _INPUT_TRANSFORM) @ transformed_kernels
        if bias is not None:
            # The value at the interpolation point (1, 1) is added to every output of its tile.
            products[_INPUT_TILE_SIZE + 1] += bias
        band = outputs[image, rows]
        products = products.unflatten(0, (_INPUT_TILE_SIZE, _INPUT_TILE_SIZE))
        tiles = _transform_tiles(_OUTPUT_TRANSFORM.T, products)
        tile_row_count = math.ceil(len(band) / _OUTPUT_TILE_SIZE)
        tiles = tiles.unflatten(2, (tile_row_count, -1)).permute(2, 0, 3, 1, 4)
        band.copy_(tiles.flatten(2, 3).flatten(0, 1)[: len(band), : band.shape[1]])
    return outputs


def _compute_kernel_grad(maps: Tensor, grad: Tensor) -> Tensor:
    """Compute the (3, 3, out_channels, in_channels) gradient of the kernels."""
    sums = grad.new_zeros(_INPUT_TILE_SIZE**2, grad.shape[3], maps.shape[3])
    for image, rows in _iter_bands(maps):
        sums.baddbmm_(
            _transform_band(grad[image], rows, _OUTPUT_TRANSFORM).mT,
            _transform_band(maps[image], rows, _INPUT_TRANSFORM),
        )
    sums = sums.unflatten(0, (_INPUT_TILE_SIZE, _INPUT_TILE_SIZE))
    return _transform_tiles(_KERNEL_TRANSFORM.T, sums)


def _iter_bands(maps: Tensor) -> Iterator[tuple[int, slice]]:
    """Yield the image index and row slice of each band. A band consists of whole rows of tiles."""
    batch_size, height, width, _ = maps.shape
    band_count = max(1, round(height * width / _OUTPUT_TILE_SIZE**2 / _TILES_PER_BAND))
    band_height = _OUTPUT_TILE_SIZE * math.ceil(height / band_count / _OUTPUT_TILE_SIZE)
    for image in range(batch_size):
        for top in range(0, height, band_height):
            yield image, slice(top, min(top + band_height, height))


def _transform_band(feature_map: Tensor, rows: slice, matrix: Tensor) -> Tensor:
    """Split `rows` of an (H, W, D) map into 6 x 6 tiles, and transform them to (64, tiles, D).

    If `matrix` has 8 columns, each tile includes a margin of 1. The map is padded with zeros.
    """
    height, width, num_channels = feature_map.shape
    tile_size, stride = matrix.shape[1], _OUTPUT_TILE_SIZE
    margin = (tile_size - stride) // 2
    start, stop = rows.start - margin, rows.stop + -rows.stop % stride + margin
    padding = 0, 0, margin, margin + -width % stride, max(-start, 0), max(stop - height, 0)
    band = pad(feature_map[max(start, 0) : stop], padding)
    tiles = band.unfold(0, tile_size, stride).unfold(1, tile_size, stride).permute(3, 4, 0, 1, 2)
    return _transform_tiles(matrix, tiles).view(_INPUT_TILE_SIZE**2, -1, num_channels)


def _transform_tiles(matrix: Tensor, tiles: Tensor) -> Tensor:
    """Compute `matrix @ tile @ matrix.T` over the first two dimensions of `tiles`."""
    output_size, input_size = matrix.shape
    left_product = (matrix @ tiles.reshape(input_size, -1)).view(output_size, input_size, -1)
    product = torch.bmm(matrix.expand(output_size, -1, -1), left_product)
    return product.view(output_size, output_size, *tiles.shape[2:])
