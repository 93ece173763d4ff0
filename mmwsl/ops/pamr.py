"""Pixel-adaptive mask refinement, PAMR (Araslanov and Roth, CVPR 2020).

Shapes: K labels, P neighbors per pixel.
"""

from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import pad

DILATIONS = (1, 2, 4, 8, 12, 24)


def apply_pamr(
    scores: Tensor, image: Tensor, steps: int = 10, dilations: Sequence[int] = DILATIONS
) -> Tensor:
    """Repeatedly replace each pixel's scores by their mean over neighbors of a similar color.

    Args:
        scores: (K, H, W) label scores.
        image: The (3, H, W) guide image.
        steps: The number of iterations.
        dilations: A pixel has 8 neighbors at each of these distances. Borders are replicated.

    Returns:
        The refined (K, H, W) scores.
    """
    weights = _compute_neighbor_weights(image.float(), dilations)
    for _ in range(steps):
        neighbors = _get_neighbor_views(scores, dilations)
        scores = torch.zeros_like(scores)
        for neighbor, weight in zip(neighbors, weights):
            scores.addcmul_(neighbor, weight)
    return scores


def _compute_neighbor_weights(image: Tensor, dilations: Sequence[int]) -> Tensor:
    """Compute the (P, H, W) softmax of `-color distance / (0.1 * local standard deviation)`."""
    differences = torch.stack(_get_neighbor_views(image, dilations)).sub_(image)
    # The window of each dilation includes the center pixel, whose difference is 0.
    count = len(differences) + len(dilations)
    sum_of_squares = differences.square().sum(dim=0) - differences.sum(dim=0).square() / count
    std = (sum_of_squares / (count - 1)).sqrt()
    return differences.abs_().div_(-0.1 * std - 1e-8).mean(dim=1).softmax(dim=0)


def _get_neighbor_views(maps: Tensor, dilations: Sequence[int]) -> list[Tensor]:
    """Pad (K, H, W) maps, and return P shifted (K, H, W) views of the result."""
    margin, (height, width) = max(dilations), maps.shape[1:]
    padded = pad(maps, [margin] * 4, mode="replicate")
    return [
        padded.narrow(1, margin + dilation * dy, height).narrow(2, margin + dilation * dx, width)
        for dilation, dy, dx in product(dilations, (-1, 0, 1), (-1, 0, 1))
        if dy or dx
    ]
