"""Per-class non-maximum suppression (NMS) and box voting. Shapes: R regions, C classes."""

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms

from mmwsl.ops.box_iou import compute_box_iou

_SOFT_NMS_CANDIDATE_COUNT = 1000  # the top-scoring (region, class) pairs that soft NMS considers


def select_detections(
    boxes: Tensor,
    scores: Tensor,
    score_thr: float,
    iou_threshold: float,
    max_detections: int,
    vote_iou: float | None = None,
    sigma: float | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Select one image's detections by NMS within each class.

    The top-scoring region of each class is kept regardless of `score_thr` and `max_detections`,
    because CorLoc evaluates it.

    Args:
        boxes: (R, 4) xyxy boxes.
        scores: (R, C) scores from 0 to 1.
        score_thr: Only scores above this value are candidates.
        iou_threshold: A box is suppressed if its IoU with a kept, higher-scoring box of its class
            is above this value.
        max_detections: The number of top-scoring detections to keep.
        vote_iou: If given, each detection is replaced by the score-weighted mean of the candidate
            boxes of its class whose IoU with it is above this value.
        sigma: If given, soft NMS (Bodla et al., ICCV 2017) is used and `iou_threshold` is ignored.
            Instead of suppressing a box, each higher-scoring box multiplies its score by
            `exp(-IoU^2 / sigma)`.

    Returns:
        The (M, 4) boxes, (M,) scores and (M,) zero-based class indices, by descending score.
    """
    boxes, is_class_top = boxes.float(), torch.zeros_like(scores, dtype=torch.bool)
    if len(scores):
        is_class_top.scatter_(0, scores.argmax(dim=0, keepdim=True), True)
    scores = scores.float().masked_fill(~((scores > score_thr) | is_class_top), -1)
    if sigma is None:
        detections = _apply_nms(boxes, scores, is_class_top, iou_threshold, max_detections)
    else:
        detections = _apply_soft_nms(boxes, scores, is_class_top, sigma, max_detections)
    regions, labels, detection_scores = detections

    order = detection_scores.argsort(descending=True, stable=True)
    is_within_limit = torch.arange(len(order)).to(order) < max_detections
    keep = order[is_class_top[regions, labels][order] | is_within_limit]
    regions, labels, detection_scores = regions[keep], labels[keep], detection_scores[keep]
    if vote_iou is None:
        return boxes[regions], detection_scores, labels

    votes = (compute_box_iou(boxes[regions], boxes) > vote_iou) * scores.T[labels].clamp(min=0)
    # A detection always votes for itself, so the sum of its votes is positive.
    votes = votes.scatter_(1, regions[:, None], scores[regions, labels, None].clamp(min=1e-9))
    weights = votes / votes.sum(dim=1, keepdim=True)
    # Averaging offsets keeps a coordinate exact in float32 if all voters share it. A matrix product
    # would run in reduced precision under autocast and TF32, and MPS has no float64.
    offsets = [(weights * (values - values[regions, None])).sum(dim=1) for values in boxes.T]
    return boxes[regions] + torch.stack(offsets, dim=1), detection_scores, labels


def _select_candidates(
    scores: Tensor, is_class_top: Tensor, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Select the top `count` scores and the top score of each class.

    Returns:
        Their region indices, their class indices, and the score at rank `count` (at least 0).
    """
    top_scores = scores.flatten().topk(min(count, scores.numel())).values
    min_score = top_scores[-1:].sum().clamp(min=0)  # the sum is 0 if there are no scores
    regions, labels = ((scores >= min_score) | is_class_top).nonzero(as_tuple=True)
    return regions, labels, min_score


def _apply_nms(
    boxes: Tensor, scores: Tensor, is_class_top: Tensor, iou_threshold: float, max_detections: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the region indices, class indices and scores that NMS keeps.

    Only a higher-scoring box can suppress a box, so NMS runs on the top candidates first, and is
    repeated with more of them only if too few are kept.
    """
    candidate_count = 4 * max_detections + 1
    while True:
        regions, labels, min_score = _select_candidates(scores, is_class_top, candidate_count)
        candidate_scores = scores[regions, labels]
        # Scores are at most 1, so adding 2 keeps the top region of each class even in a tie.
        priorities = candidate_scores + 2 * is_class_top[regions, labels]
        keep = batched_nms(boxes[regions], priorities, labels, iou_threshold)
        if (
            candidate_count >= (scores >= 0).sum()
            or (candidate_scores[keep] >= min_score).sum() >= max_detections
        ):
            return regions[keep], labels[keep], candidate_scores[keep]
        candidate_count *= 4


def _apply_soft_nms(
    boxes: Tensor, scores: Tensor, is_class_top: Tensor, sigma: float, max_detections: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the region indices, class indices and decayed scores of the candidates.

    It stops after `max_detections` selections; no remaining candidate scores above a selected one.
    """
    candidate_count = max(_SOFT_NMS_CANDIDATE_COUNT, max_detections)
    regions, labels, _ = _select_candidates(scores, is_class_top, candidate_count)
    unique_regions, inverse = regions.unique(return_inverse=True)
    decay = (-compute_box_iou(boxes[unique_regions], boxes[regions]).square() / sigma).exp()
    decay_factors, decay_rows, classes, decayed_scores = (
        tensor.detach().cpu().numpy()
        for tensor in (decay, inverse, labels, scores[regions, labels])
    )
    is_pending = np.ones(len(decayed_scores), bool)
    for _ in range(min(max_detections, len(decayed_scores))):
        selected = np.where(is_pending, decayed_scores, -1).argmax()
        is_pending[selected] = False
        is_decayed = is_pending & (classes == classes[selected])
        decayed_scores *= np.where(is_decayed, decay_factors[decay_rows[selected]], 1)
    return regions, labels, torch.from_numpy(decayed_scores).to(scores.device)
