"""Seed mining: selecting pseudo ground-truth boxes among regions, without GPU synchronization.

Shapes: R regions, C classes. The functions that select for one class take (R,) non-negative scores,
with -1 for each region that is excluded. Ties go to the region with the lowest index.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from mmwsl.ops.box_iou import compute_box_iou, get_candidate_indices
from mmwsl.ops.seed_boxes import Seeds


def mine_seeds(
    miner: Callable[..., Tensor], scores: Tensor, boxes: Tensor, present_classes: Sequence[int]
) -> Seeds:
    """Select the seeds of each present class with a miner.

    Classes are processed in order. A region that is already a seed is excluded for later classes,
    unless every region is a seed.

    Args:
        miner: Called as `miner(class_scores, boxes=boxes)`; returns an (R,) bool mask of seeds.
        scores: (R, C) non-negative region scores.
        boxes: (R, 4) xyxy boxes.
        present_classes: The zero-based indices of the classes that the image is tagged with.

    Returns:
        One row per region. A seed has its score as its weight; any other region has the label -1
            and the weight 0.
    """
    labels = torch.full_like(boxes[:, 0], -1, dtype=torch.long)
    weights = torch.zeros_like(scores[:, 0])
    for class_index in present_classes:
        class_scores = scores[:, class_index]
        is_assigned = labels > 0
        is_excluded = is_assigned & ~is_assigned.all()
        is_selected = miner(class_scores.masked_fill(is_excluded, -1), boxes=boxes) & ~is_excluded
        labels = labels.masked_fill(is_selected, class_index + 1)
        weights = torch.where(is_selected, class_scores, weights)
    return Seeds(boxes, labels, weights)


def select_top_region(scores: Tensor) -> Tensor:
    """Select the region with the highest score, as OICR does.

    Args:
        scores: The (R,) scores of one class.

    Returns:
        An (R,) bool mask with one true element.
    """
    return torch.arange(len(scores), device=scores.device) == scores.argmax()


def select_mist_seeds(
    scores: Tensor, boxes: Tensor, top_fraction: float, iou_threshold: float
) -> Tensor:
    """Select the top-scoring regions that overlap no higher-scoring region, as MIST does.

    Unlike in NMS, a suppressed region still suppresses regions with lower scores.

    Args:
        scores: The (R,) scores of one class.
        boxes: (R, 4) xyxy boxes.
        top_fraction: The fraction of the regions that are candidates. At least one region is.
        iou_threshold: A candidate is selected if its IoU with every higher-scoring candidate is
            below this value.

    Returns:
        An (R,) bool mask of the selected regions.
    """
    candidate_count = max(1, int(top_fraction * len(scores)))
    candidates = scores.argsort(descending=True, stable=True)[:candidate_count]
    ious = compute_box_iou(boxes[candidates], boxes[candidates])
    is_selected = ious.triu(1).amax(dim=0) < iou_threshold
    return torch.zeros_like(scores, dtype=torch.bool).scatter_(0, candidates, is_selected)


def select_graph_centers(
    scores: Tensor, boxes: Tensor, iou_threshold: float, max_seeds: int
) -> Tensor:
    """Select the centers of the overlap graph of the top-scoring regions, as PCL does.

    The nodes are the regions from `find_top_cluster`. Each iteration selects the node with the
    highest degree, and removes it and its neighbors. The highest score breaks a tie in degree.

    Args:
        scores: The (R,) scores of one class.
        boxes: (R, 4) xyxy boxes.
        iou_threshold: Two nodes are adjacent if their IoU is above this value.
        max_seeds: The maximum number of regions to select.

    Returns:
        An (R,) bool mask of the selected regions.
    """
    in_top_cluster = find_top_cluster(scores)
    indices = get_candidate_indices(in_top_cluster)
    adjacency = compute_box_iou(boxes[indices], boxes[indices]) > iou_threshold
    is_remaining, scores = in_top_cluster[indices], scores[indices]
    is_selected = torch.zeros_like(is_remaining)
    for _ in range(max_seeds):
        degrees = (adjacency & is_remaining).sum(dim=1) * is_remaining
        is_excluded = ~is_remaining | (degrees < degrees.max())
        is_center = select_top_region(scores.masked_fill(is_excluded, -1)) & is_remaining
        is_selected |= is_center
        # Index with a 1-D tensor, because a 0-D index would synchronize.
        is_neighbor = adjacency[is_center.byte().argmax()[None]][0]
        is_remaining = is_remaining & ~is_center & ~is_neighbor
    return torch.zeros_like(in_top_cluster).scatter_(0, indices, is_selected)


def find_top_cluster(scores: Tensor, steps: int = 20) -> Tensor:
    """Find the highest of three k-means clusters of the scores.

    The centers are initialized to the maximum, the minimum and their midpoint.

    Args:
        scores: The (R,) scores of one class.
        steps: The number of k-means iterations.

    Returns:
        An (R,) bool mask of the cluster. It always includes the top-scoring region.
    """
    is_allowed, max_score = scores >= 0, scores.max()
    min_score = torch.where(is_allowed, scores, max_score).min()
    centers = torch.stack([max_score, (min_score + max_score) / 2, min_score])
    cluster_indices = torch.arange(3, device=scores.device)[:, None]
    for _ in range(steps):
        nearest_centers = (scores - centers[:, None]).abs().min(dim=0).indices
        members = (nearest_centers == cluster_indices) & is_allowed
        sizes = members.sum(dim=1)
        centers = torch.where(sizes > 0, (members * scores).sum(dim=1) / sizes, centers)
    return members[0] | select_top_region(scores)
