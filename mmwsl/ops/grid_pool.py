"""Exact average pooling of regions into a grid. Shapes: R regions, D channels, G bins per side."""

import torch
from torch import Tensor


def pool_region_grids(features: Tensor, boxes: Tensor, bins: int, context: float = 0) -> Tensor:
    """Average a feature map over a regular grid of bins in each box.

    Each feature-map location is weighted by its area inside the bin. Features outside the map
    are 0.

    Args:
        features: The channels-last (H, W, D) feature map.
        boxes: (R, 4) xyxy boxes in feature-map coordinates.
        bins: G, the number of bins per side.
        context: Each box is first extended in all four directions by this fraction of its size.

    Returns:
        The (R, G, G, D) averages.
    """
    height, width, num_channels = features.shape
    dtype = features.dtype
    row_weights = _compute_bin_weights(boxes[:, 1], boxes[:, 3], height, bins, context).to(dtype)
    column_weights = _compute_bin_weights(boxes[:, 0], boxes[:, 2], width, bins, context).to(dtype)
    row_averages = row_weights.flatten(0, 1) @ features.reshape(height, -1)
    return column_weights[:, None] @ row_averages.view(len(boxes), bins, width, num_channels)


def _compute_bin_weights(low: Tensor, high: Tensor, size: int, bins: int, context: float) -> Tensor:
    """Compute the (R, G, size) fraction of each bin that lies in each location of one axis."""
    relative_edges = torch.linspace(-context, 1 + context, bins + 1, device=low.device)
    edges = (low[:, None] + (high - low)[:, None] * relative_edges)[..., None]
    length_before_edge = (edges - torch.arange(size, device=low.device)).clamp(0, 1)
    return length_before_edge.diff(dim=1) / edges.diff(dim=1).clamp(min=1e-3)
