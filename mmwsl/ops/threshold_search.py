"""The search for the per-class thresholds that maximize mIoU on ground-truth masks.

Shapes: C classes, K = C + 1 labels with the background at index 0, B candidate thresholds.
"""

import torch
from torch import Tensor


def compute_score_histogram(scores: Tensor, ground_truth: Tensor, grid: Tensor) -> Tensor:
    """Count one image's pixels by top class, score bucket and ground-truth label.

    Args:
        scores: (C, H, W) class scores.
        ground_truth: (H, W) labels. Pixels with a value of K or more are ignored.
        grid: (B,) candidate thresholds in ascending order.

    Returns:
        The (C, B + 1, K) pixel counts. The bucket of a pixel is the number of candidate thresholds
            that its top score exceeds.
    """
    num_classes, bucket_count = len(scores), len(grid) + 1
    num_labels = num_classes + 1
    is_valid = ground_truth <= num_classes
    top_scores, top_classes = scores.max(dim=0)
    buckets = torch.bucketize(top_scores, grid)
    flat_indices = (top_classes * bucket_count + buckets) * num_labels + ground_truth
    counts = flat_indices[is_valid].bincount(minlength=num_classes * bucket_count * num_labels)
    return counts.view(num_classes, bucket_count, num_labels)


def find_best_thresholds(histogram: Tensor, initial_indices: Tensor) -> Tensor:
    """Maximize mIoU by coordinate ascent, one class at a time, until no threshold improves it.

    Args:
        histogram: The (C, B + 1, K) sum of `compute_score_histogram` over the images.
        initial_indices: The (C,) grid index of each class's initial threshold.

    Returns:
        The (C,) grid index of each class's threshold. A class that does not occur in the ground
            truth keeps its initial index, because the masks contain no evidence for another.
    """
    histogram = histogram.cpu().double()  # Pixel counts exceed float32, and MPS has no float64.
    gt_counts = histogram.sum(dim=(0, 1))
    # (C, B, K): the pixels predicted as each class at each threshold, by ground-truth label.
    predicted_counts = histogram.flip(1).cumsum(dim=1).flip(1)[:, 1:]
    selected, classes = initial_indices.cpu().clone(), torch.arange(len(initial_indices))
    has_improved = True
    while has_improved:
        has_improved = False
        for class_index in classes[gt_counts[1:] > 0]:
            trials = predicted_counts[classes, selected].repeat(predicted_counts.shape[1], 1, 1)
            trials[:, class_index] = predicted_counts[class_index]
            mean_ious = compute_mean_iou(trials, gt_counts)
            if mean_ious.max() > mean_ious[selected[class_index]] + 1e-9:
                selected[class_index], has_improved = mean_ious.argmax(), True
    return selected.to(initial_indices.device)


def compute_mean_iou(predicted_counts: Tensor, gt_counts: Tensor) -> Tensor:
    """Compute mIoU from the foreground rows of a confusion matrix.

    Args:
        predicted_counts: (..., C, K) pixel counts by predicted class and ground-truth label. All
            remaining pixels are predicted as background.
        gt_counts: The (K,) pixel count of each ground-truth label.

    Returns:
        The (...) mean IoU over the labels that are predicted or occur in the ground truth.
    """
    background_counts = gt_counts - predicted_counts.sum(dim=-2, keepdim=True)
    confusion = torch.cat([background_counts, predicted_counts], dim=-2)
    intersections = confusion.diagonal(dim1=-2, dim2=-1)
    return (intersections / (confusion.sum(dim=-1) + gt_counts - intersections)).nanmean(dim=-1)
