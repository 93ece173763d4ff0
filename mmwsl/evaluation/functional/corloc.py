"""Correct localization (CorLoc) per image and per class."""

from collections.abc import Sequence

import numpy as np
from mmdet.evaluation.functional import bbox_overlaps


def compute_top_box_hits(
    detections: Sequence[np.ndarray], annotation: dict[str, np.ndarray], iou_thr: float = 0.5
) -> dict[int, bool]:
    """Test whether the top box of each class in an image matches a ground-truth box.

    Ignored ("difficult") boxes count like the others, as in the papers' evaluation code. A class
    with no detection is a miss.

    Args:
        detections: One (K, 5) array of VOC coordinates and scores per class, as
            `build_detections` returns.
        annotation: The ground truth, as `build_annotation` returns.
        iou_thr: The minimum IoU of a hit.

    Returns:
        Whether the top box is a hit, for each label that has a ground-truth box.
    """
    gt_boxes = np.concatenate([annotation["bboxes"], annotation["bboxes_ignore"]])
    gt_labels = np.concatenate([annotation["labels"], annotation["labels_ignore"]])
    hits = {}
    for label in set(gt_labels.tolist()):
        order = np.argsort(-detections[label][:, 4], kind="stable")
        top_box = detections[label][order[:1], :4]
        ious = bbox_overlaps(top_box, gt_boxes[gt_labels == label], use_legacy_coordinate=True)
        hits[label] = bool((ious >= iou_thr).any())
    return hits


def compute_class_corloc(per_image_hits: Sequence[dict[int, bool]]) -> dict[int, float]:
    """Compute the CorLoc of each class: the fraction of its images that have a hit.

    Args:
        per_image_hits: The result of `compute_top_box_hits` for each image.

    Returns:
        CorLoc from 0 to 1 for each label that occurs, in ascending order of label.
    """
    return {
        label: float(np.mean([hits[label] for hits in per_image_hits if label in hits]))
        for label in sorted(set().union(*per_image_hits))
    }
