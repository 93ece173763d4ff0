"""Overlapping tiles, which bound the cost of operations that are quadratic in the image area."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import torch
from torch import Tensor

# In feature-map locations. One tile holds an image of 504 pixels at a stride of 14.
TILE_SIDE, TILE_OVERLAP = 38, 4


def split_axis(length: int, max_length: int, min_overlap: int) -> list[slice]:
    """Cover an axis with the fewest overlapping intervals, all of one length.

    Args:
        length: The length of the axis.
        max_length: The maximum length of an interval.
        min_overlap: The minimum overlap of consecutive intervals; less than `max_length`.

    Returns:
        The evenly spaced intervals, in ascending order.
    """
    if length <= max_length:
        return [slice(0, length)]
    count = math.ceil((length - min_overlap) / (max_length - min_overlap))
    size = math.ceil((length + (count - 1) * min_overlap) / count)
    starts = (round(index * (length - size) / (count - 1)) for index in range(count))
    return [slice(start, start + size) for start in starts]


def apply_in_tiles(function: Callable[[slice, slice], Tensor], size: Sequence[int]) -> Tensor:
    """Evaluate a function on overlapping tiles of a feature map, and blend the results.

    The weight of a tile falls toward its border, where its locations have the least context.

    Args:
        function: Maps the rows and the columns of one tile to a (..., rows, columns) tensor.
        size: The height and width of the feature map.

    Returns:
        The (..., height, width) result. For a single tile, it is that of `function`.
    """
    tiles = list(product(*(split_axis(length, TILE_SIDE, TILE_OVERLAP) for length in size)))
    first_result = function(*tiles[0])
    if len(tiles) == 1:
        return first_result
    row_ramp, column_ramp = map(_build_ramp, first_result.shape[-2:])
    weights = torch.outer(row_ramp, column_ramp).to(first_result.device)
    total = weights.new_zeros(*first_result.shape[:-2], *size)
    total_weights = weights.new_zeros(*size)
    for index, (rows, columns) in enumerate(tiles):
        total[..., rows, columns] += weights * (function(rows, columns) if index else first_result)
        total_weights[rows, columns] += weights
    return total / total_weights


def _build_ramp(length: int) -> Tensor:
    """Return (length,) weights that rise quadratically over the overlap at both ends."""
    centers = torch.arange(length) + 0.5
    return torch.minimum(centers, length - centers).clamp(max=TILE_OVERLAP).square()
