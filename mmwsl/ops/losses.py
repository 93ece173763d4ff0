"""Losses on image tags, on pseudo-masks and on regions that are assigned to seeds.

Shapes: N images, R regions, C classes, K = C + 1 labels with the background at index 0, and P
classes present in an image. A tag is 1 for a present class, 0 for an absent class and -1 for an
ignored class. WSDDN's losses are in `mmwsl.ops.wsddn`.
"""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, smooth_l1_loss


def compute_multi_label_loss(logits: Tensor, tags: Tensor) -> Tensor:
    """Compute the binary cross-entropy of image-level logits.

    Args:
        logits: (N, C) class logits.
        tags: (N, C) tags. Ignored classes contribute no loss.

    Returns:
        The scalar loss, summed over classes and averaged over images.
    """
    losses = binary_cross_entropy_with_logits(logits, (tags == 1).to(logits), reduction="none")
    return (losses * (tags >= 0)).sum(dim=1).mean()


def compute_single_label_loss(logits: Tensor, tags: Tensor) -> Tensor:
    """Compute the softmax cross-entropy of image-level logits.

    Args:
        logits: (N, K) logits. The background is the target of an image whose classes are all
            absent.
        tags: (N, C) tags with at most one present class per image. An image with an ignored class
            and no present class contributes no loss.

    Returns:
        The scalar loss, averaged over images.
    """
    is_background = (tags == 0).all(dim=1, keepdim=True)
    targets = torch.cat([is_background, tags == 1], dim=1).to(logits)
    return cross_entropy(logits, targets)


def compute_mask_loss(
    logits: Tensor, targets: Tensor, labels: Tensor, absent_weight: float
) -> Tensor:
    """Compute the cross-entropy of one image's logits with a soft pseudo-mask.

    The loss is the sum of two terms: one with the softmax over `labels` only, and a weighted one
    with the softmax over all K labels. Tags omit many objects, so the absence of a tag is only weak
    evidence against that class at each pixel.

    Args:
        logits: (K, H, W) segmentation logits.
        targets: (P + 1, H, W) target probabilities.
        labels: The (P + 1,) label of each channel of `targets`.
        absent_weight: The weight of the term over all K labels.

    Returns:
        The scalar loss, averaged over pixels.
    """
    logits = logits.float()
    present_logits = logits[labels]
    normalizer = present_logits.logsumexp(dim=0) + absent_weight * logits.logsumexp(dim=0)
    return (targets * (normalizer - (1 + absent_weight) * present_logits)).sum(dim=0).mean()


def compute_label_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Compute the weighted cross-entropy of region logits.

    Args:
        logits: (R, K) region logits.
        labels: (R,) target labels.
        weights: (R,) loss weights.

    Returns:
        The scalar loss, averaged over regions.
    """
    return -(weights * _gather_log_probabilities(logits, labels)).mean()


def compute_cluster_loss(
    logits: Tensor, labels: Tensor, weights: Tensor, clusters: Tensor
) -> Tensor:
    """Compute the proposal cluster loss of PCL (Tang et al., TPAMI 2018).

    It equals `compute_label_loss` with the probability of each foreground region replaced by the
    mean over its cluster. A cluster B therefore contributes `weight * |B| * -log(mean)`.

    Args:
        logits: (R, K) region logits.
        labels: (R,) target labels.
        weights: (R,) loss weights.
        clusters: (R,) cluster indices, each less than R. Those of background regions are ignored.

    Returns:
        The scalar loss, averaged over regions.
    """
    log_probs, region_count = _gather_log_probabilities(logits, labels), len(labels)
    # Each background region forms a separate group, with an index of R or more.
    background_groups = region_count + torch.arange(region_count, device=log_probs.device)
    groups = torch.where(labels > 0, clusters, background_groups)
    # Subtract each group's maximum before `exp`, so that the mean does not underflow.
    zeros = log_probs.new_zeros(2 * region_count)
    maxima = zeros.scatter_reduce(0, groups, log_probs.detach(), "amax", include_self=False)[groups]
    means = zeros.scatter_reduce(0, groups, (log_probs - maxima).exp(), "mean", include_self=False)
    return -(weights * (maxima + means[groups].log())).mean()


def compute_box_loss(deltas: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Compute the weighted smooth L1 loss of box regression.

    Args:
        deltas: (R, 4) predicted deltas.
        targets: (R, 4) target deltas, from `mmwsl.ops.seed_boxes.encode_deltas`.
        weights: (R,) loss weights.

    Returns:
        The scalar loss, averaged over the coordinates and the regions with a positive weight.
    """
    losses = smooth_l1_loss(deltas.float(), targets, reduction="none", beta=0.1).mean(dim=1)
    return (weights * losses).sum() / (weights > 0).sum().clamp(min=1)


def _gather_log_probabilities(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the (R,) log-probability of each region's target label, in float32."""
    return logits.float().log_softmax(dim=1).gather(1, labels[:, None])[:, 0]
