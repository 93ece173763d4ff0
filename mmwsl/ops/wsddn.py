"""The region scores and losses of WSDDN (Bilen and Vedaldi, CVPR 2016), for one image.

Shapes: R regions, C classes, D channels. A tag is 1 for a present class, 0 for an absent class and
-1 for an ignored class.
"""

import torch
from torch import Tensor
from torchvision.ops import box_iou


def compute_region_log_scores(class_logits: Tensor, region_logits: Tensor) -> tuple[Tensor, Tensor]:
    """Combine the classification and detection streams in log space, in at least float32.

    A region's score is `p * q`, where p is the softmax of `class_logits` over classes and q is the
    softmax of `region_logits` over regions. Its complement is `(1 - p) * q`. Their sums over the
    regions are the image score y and `1 - y`, so neither is ever rounded to 0.

    Args:
        class_logits: The (R, C) logits of the classification stream.
        region_logits: The (R, C) logits of the detection stream.

    Returns:
        The (R, C) logarithms of the scores, and the (R, C) logarithms of their complements.
    """
    dtype = torch.promote_types(class_logits.dtype, torch.float32)
    log_class, log_other_classes = _compute_log_softmax_and_complement(class_logits.to(dtype))
    log_region = region_logits.to(dtype).log_softmax(dim=0)
    return log_class + log_region, log_other_classes + log_region


def compute_image_loss(log_scores: Tensor, log_complements: Tensor, tags: Tensor) -> Tensor:
    """Compute the binary cross-entropy of the image scores.

    Args:
        log_scores: The first (R, C) result of `compute_region_log_scores`.
        log_complements: The second (R, C) result of `compute_region_log_scores`.
        tags: (C,) tags. Ignored classes contribute no loss.

    Returns:
        The scalar loss, summed over classes.
    """
    log_likelihood = torch.where(tags == 1, log_scores, log_complements).logsumexp(dim=0)
    return -(log_likelihood * (tags >= 0)).sum()


def compute_spatial_regularizer(
    scores: Tensor,
    features: Tensor,
    boxes: Tensor,
    tags: Tensor,
    top_k: int = 10,
    iou_threshold: float = 0.6,
) -> Tensor:
    """Penalize feature differences between a class's top region and the regions that overlap it.

    For each present class with top region p, the penalty is the sum of `s_r / 2 * |f_r - f_p|^2`
    over the regions r that are ranked 2 to `top_k` and overlap p.

    Args:
        scores: The (R, C) region scores s. They receive no gradient.
        features: The (R, D) region features f.
        boxes: (R, 4) xyxy boxes.
        tags: (C,) tags.
        top_k: The number of top-scoring regions per class to consider, including p.
        iou_threshold: A region overlaps p if their IoU is above this value.

    Returns:
        The scalar penalty, summed over the present classes.
    """
    weights, ranked_indices = scores.detach().T.topk(min(top_k, len(scores)), dim=1)
    top_index, other_indices = ranked_indices[:, :1], ranked_indices[:, 1:]
    ious = box_iou(boxes[top_index[:, 0]], boxes).gather(1, other_indices)
    differences = features[other_indices].to(scores.dtype) - features[top_index]
    squared_distances = differences.square().sum(dim=2)
    is_penalized = (ious > iou_threshold) & (tags == 1)[:, None]
    return (weights[:, 1:] * squared_distances * is_penalized).sum() / 2


def _compute_log_softmax_and_complement(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return `log(p)` and `log(1 - p)`, where p is the softmax, or the sigmoid for one class."""
    if logits.shape[1] == 1:
        return torch.nn.functional.logsigmoid(logits), torch.nn.functional.logsigmoid(-logits)
    log_p = logits.log_softmax(dim=1)
    # Only the top class can have p near 1, where `1 - p` loses precision. Its complement is
    # computed as the sum over the other classes.
    is_top = torch.zeros_like(log_p, dtype=torch.bool).scatter_(1, log_p.argmax(1, True), 1)
    log_others = log_p.masked_fill(is_top, -torch.inf)
    log_top_complement = log_others.logsumexp(dim=1, keepdim=True)
    return log_p, torch.where(is_top, log_top_complement, (-log_others.exp()).log1p())
