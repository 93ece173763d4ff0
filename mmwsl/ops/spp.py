"""Spatial pyramid pooling (SPP) of regions. Shapes: N images, R regions, D channels, B bins."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mmwsl.ops.window_max import compute_window_max


def pool_spatial_pyramid(
    features: Tensor,
    rois: Tensor,
    levels: Sequence[int],
    stride: float,
    offsets: tuple[float, float] | None = None,
) -> Tensor:
    """Max-pool each region into one grid per pyramid level.

    The bins are those of adaptive pooling: over a side of L feature-map locations, bin i of n spans
    from `floor(i * L / n)` up to, but excluding, `ceil((i + 1) * L / n)`.

    Args:
        features: (N, D, H, W) feature maps.
        rois: (R, 5) rows of image index, x1, y1, x2 and y2, in pixels.
        levels: The number of bins per side at each level.
        stride: The number of pixels per feature-map location.
        offsets: How a region is quantized to the feature map. None rounds its edges as
            torchvision's `roi_pool` does. With a pair, the first value is added to x1 and y1 and
            the second to x2 and y2 before rounding, and the region is clipped to the map. WSDDN
            uses (2, -18) for VGG16.

    Returns:
        The (R, B, D) maxima, with the bins ordered by level and then in row-major order.
    """
    first, last = _quantize_boxes(rois[:, 1:], stride, offsets, features.shape[2:])
    bins = torch.cat([_split_into_bins(first, last, grid_size) for grid_size in levels], dim=1)
    image_indices = rois[:, None, :1].long().expand(-1, bins.shape[1], 1)
    maxima = compute_window_max(features, torch.cat([image_indices, bins], dim=2).flatten(0, 1))
    return maxima.view(*bins.shape[:2], features.shape[1])


def deduplicate_rois(
    rois: Tensor, stride: float, offsets: tuple[float, float] | None, size: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Keep one of each group of RoIs that are equal after quantization to the feature map.

    Args:
        rois: (R, 5) rows of image index, x1, y1, x2 and y2, in pixels, on the CPU.
        stride: The number of pixels per feature-map location.
        offsets: The quantization offsets, as in `pool_spatial_pyramid`.
        size: The height and width of the feature map.

    Returns:
        The (U, 5) unique RoIs, and the (R,) index among them of each input RoI.
    """
    first, last = _quantize_boxes(rois[:, 1:], stride, offsets, size)
    quantized = torch.cat([rois[:, :1].long(), first, last], dim=1).numpy()
    _, indices, inverse = np.unique(quantized, return_index=True, return_inverse=True, axis=0)
    return rois[indices], torch.from_numpy(inverse.reshape(-1))


def _quantize_boxes(
    boxes: Tensor, stride: float, offsets: tuple[float, float] | None, size: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Return the (R, 2) xy of each box's first and last location. A box covers at least one."""
    top_left, bottom_right = boxes[:, :2], boxes[:, 2:]
    if offsets is None:
        first, last = (top_left / stride + 0.5).floor(), (bottom_right / stride + 0.5).floor()
    else:
        first = ((top_left + offsets[0]) / stride + 0.5).floor()
        last = ((bottom_right + offsets[1]) / stride - 0.5).ceil()
        for corner in (first, last):
            corner[:, 0].clamp_(0, size[1] - 1)
            corner[:, 1].clamp_(0, size[0] - 1)
    return first.long(), torch.maximum(first, last).long()


def _split_into_bins(first: Tensor, last: Tensor, grid_size: int) -> Tensor:
    """Return the (R, grid_size ** 2, 4) xyxy windows of the bins, with inclusive bounds."""
    indices = torch.arange(grid_size, device=first.device)
    bin_xy = torch.stack(torch.meshgrid(indices, indices, indexing="xy"), dim=2).flatten(0, 1)
    origin, length = first[:, None], (last - first + 1)[:, None]
    bin_first = origin + bin_xy * length // grid_size
    bin_last = origin + ((bin_xy + 1) * length - 1) // grid_size
    return torch.cat([bin_first, bin_last], 2)
