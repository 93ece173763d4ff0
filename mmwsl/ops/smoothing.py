"""Per-class thresholding of segmentation scores, and the region-based smoothing priors.

Shapes: C classes, K = C + 1 labels with the background at index 0, R regions, S superpixels.
"""

import torch
from torch import Tensor

_FIXED_POINT_SCALE = 2.0**40  # An int64 holds the sum of 2**22 scores at this scale.


def apply_class_thresholds(scores: Tensor, thresholds: Tensor) -> Tensor:
    """Prepend a background score that equals the threshold of each pixel's top class.

    Args:
        scores: (C, H, W) class scores.
        thresholds: The (C,) threshold of each class.

    Returns:
        The (K, H, W) scores. Their argmax is the label of the pixel's top class if its score is
            above its threshold, and 0 otherwise.
    """
    return torch.cat([thresholds[scores.max(dim=0, keepdim=True).indices], scores])


def compute_superpixel_votes(labels: Tensor, superpixels: Tensor, num_labels: int) -> Tensor:
    """Compute the label distribution of each pixel's superpixel.

    Args:
        labels: The (H, W) label of each pixel.
        superpixels: The (H, W) superpixel index of each pixel.
        num_labels: K, the number of labels.

    Returns:
        The (K, H, W) fraction of the superpixel's pixels that have each label.
    """
    superpixel_count = int(superpixels.max()) + 1
    pair_indices = labels * superpixel_count + superpixels
    votes = pair_indices.flatten().bincount(minlength=num_labels * superpixel_count)
    votes = votes.view(num_labels, superpixel_count)
    fractions = votes / votes.sum(dim=0).clamp(min=1)
    return fractions.index_select(1, superpixels.flatten()).view(-1, *labels.shape)


def compute_box_objectness(boxes: Tensor, scores: Tensor, size: tuple[int, int]) -> Tensor:
    """Compute the mean score of the boxes that cover each pixel.

    Args:
        boxes: (R, 4) xyxy boxes in pixels. They are clipped to the image and rounded.
        scores: (R,) non-negative objectness scores.
        size: The image height and width, (H, W).

    Returns:
        The (H, W) float32 objectness, which is 0 where no box covers the pixel.
    """
    height, width = size
    max_coordinates = boxes.new_tensor([width, height] * 2)
    x1, y1, x2, y2 = boxes.clamp(min=0).minimum(max_coordinates).round().long().cpu().T
    # Fixed-point sums are exact. In float32 they would not cancel, and MPS has no float64.
    max_score = float(scores.abs().max()) if scores.any() else 1.0
    fixed_point_scores = (scores.float().cpu() / max_score * _FIXED_POINT_SCALE).round().long()
    # Add signed values at the corners of each box; a 2-D cumulative sum then fills its interior.
    values = torch.stack([fixed_point_scores, torch.ones_like(fixed_point_scores)], dim=1)
    corners = values.new_zeros(height + 1, width + 1, 2)
    for y, x, sign in ((y1, x1, 1), (y1, x2, -1), (y2, x1, -1), (y2, x2, 1)):
        corners.index_put_((y, x), sign * values, accumulate=True)
    score_sums, counts = corners.to(scores.device).cumsum(0).cumsum(1)[:-1, :-1].unbind(2)
    return (score_sums.float() / counts.clamp(min=1) / _FIXED_POINT_SCALE * max_score).clamp(min=0)


def compute_segment_objectness(members: Tensor, scores: Tensor, superpixels: Tensor) -> Tensor:
    """Compute the mean score of the segments that cover each pixel.

    Args:
        members: An (R, S) bool matrix that marks the superpixels of each segment.
        scores: (R,) objectness scores.
        superpixels: The (H, W) superpixel index of each pixel.

    Returns:
        The (H, W) objectness, which is 0 where no segment covers the pixel.
    """
    score_sums = (members * scores[:, None]).sum(dim=0)
    return (score_sums / members.sum(dim=0).clamp(min=1))[superpixels]
