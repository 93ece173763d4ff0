"""The operations that convert class activation maps into pseudo-masks.

Shapes: P present classes, K labels, D channels, an h x w feature map, an H x W image.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from mmwsl.ops.pamr import apply_pamr
from mmwsl.ops.tiling import apply_in_tiles

# For a guide image with a few pixels per feature-map location. The published dilations are for a
# full-resolution image.
_PAMR_STEPS, _PAMR_DILATIONS = 6, (1, 2, 4, 8)
_SOFTMAX_TEMPERATURE = 0.1  # for maps with values from 0 to 1


def normalize_by_peak(maps: Tensor) -> Tensor:
    """Divide the positive part of each map by the map's maximum.

    Args:
        maps: (P, h, w) class activation maps.

    Returns:
        The (P, h, w) maps with values from 0 to 1.
    """
    return maps.relu() / maps.amax(dim=(1, 2), keepdim=True).clamp(min=1e-3)


def propagate_maps(
    maps: Tensor, features: Sequence[Tensor], temperature: float, steps: int
) -> Tensor:
    """Average maps over locations with similar features, then apply min-max normalization.

    A large map is averaged within overlapping tiles, so the cost is linear in its area.

    Args:
        maps: (P, h, w) class activation maps.
        features: One or more (D, h, w) feature maps; D may differ. The similarity of two locations
            is the mean of their cosine similarities in these maps.
        temperature: The temperature of the softmax that converts similarities into weights.
        steps: The number of times that the weighted average is applied.

    Returns:
        The (P, h, w) maps with values from 0 to 1.
    """

    def propagate_tile(rows: slice, columns: slice) -> Tensor:
        tile = maps[:, rows, columns]
        levels = [level[:, rows, columns].flatten(1).T for level in features]
        embeddings = torch.cat([normalize(level, dim=1) for level in levels], dim=1)
        affinity = (embeddings / (temperature * len(features)) @ embeddings.T).softmax(dim=1)
        values = tile.flatten(1).T
        for _ in range(steps):
            values = affinity @ values
        return values.T.reshape(tile.shape)

    values = apply_in_tiles(propagate_tile, maps.shape[1:]).flatten(1)
    minima, maxima = values.float().aminmax(dim=1, keepdim=True)
    return ((values - minima) / (maxima - minima).clamp(min=1e-4)).reshape(maps.shape)


def refine_with_pamr(probabilities: Tensor, guide_image: Tensor) -> Tensor:
    """Resize label probabilities to an image, and align them with its edges by PAMR.

    Args:
        probabilities: (K, h, w) label probabilities.
        guide_image: The (3, H, W) image, with a few pixels per feature-map location.

    Returns:
        The refined (K, H, W) probabilities.
    """
    resized = resize_maps(probabilities, guide_image.shape[1:])
    return apply_pamr(resized, guide_image, _PAMR_STEPS, _PAMR_DILATIONS)


def add_background_channel(maps: Tensor, threshold: float) -> Tensor:
    """Prepend a constant background score to class maps, and apply a softmax over the labels.

    Args:
        maps: (P, H, W) class maps with values from 0 to 1.
        threshold: The background score.

    Returns:
        The (P + 1, H, W) label probabilities, with the background first.
    """
    background = maps.new_full((1, *maps.shape[1:]), threshold)
    return (torch.cat([background, maps]) / _SOFTMAX_TEMPERATURE).softmax(dim=0)


def resize_maps(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize maps by bilinear interpolation.

    Args:
        maps: (K, h, w) maps. K may be 0.
        size: The output height and width, (H, W).

    Returns:
        The (K, H, W) maps in float32.
    """
    if maps.shape[1:] == size or not len(maps):
        return maps.float().reshape(len(maps), *size)
    return interpolate(maps[None].float(), size, mode="bilinear")[0]
