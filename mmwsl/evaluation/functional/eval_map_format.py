"""Conversion of one image's boxes to the input format of mmdet's `eval_map`.

Box AP and CorLoc both take this format. Its boxes are in VOC coordinates: xyxy with inclusive
maxima, so a box is `x2 - x1 + 1` pixels wide.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmwsl.structures.record import convert_to_voc_boxes
from mmwsl.utils.errors import InputError


def build_detections(
    boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, num_classes: int
) -> list[np.ndarray]:
    """Convert predicted boxes to VOC coordinates and group them by class.

    Args:
        boxes: (N, 4) continuous xyxy coordinates.
        scores: (N,) box scores.
        labels: (N,) class indices.
        num_classes: The number of classes.

    Returns:
        One (K, 5) array per class, with VOC coordinates and the score in each row.

    Raises:
        InputError: If a label is not the index of a class.
    """
    if len(invalid_labels := labels[(labels < 0) | (labels >= num_classes)]):
        raise InputError(
            f"the model predicts the label {invalid_labels[0]}, but the dataset has {num_classes} "
            "classes"
        )
    rows = np.column_stack([convert_to_voc_boxes(boxes), scores])
    return [rows[labels == label] for label in range(num_classes)]


def extract_sample_detections(sample: Mapping[str, Any], num_classes: int) -> list[np.ndarray]:
    """Apply `build_detections` to the predictions of a data sample.

    Args:
        sample: A data sample as a metric receives it, with `pred_instances`.
        num_classes: The number of classes.

    Returns:
        One (K, 5) array per class, with VOC coordinates and the score in each row.
    """
    instances = sample["pred_instances"]
    boxes, scores, labels = (instances[key].cpu().numpy() for key in ("bboxes", "scores", "labels"))
    return build_detections(boxes, scores, labels, num_classes)


def extract_sample_annotation(sample: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Extract the ground truth of a data sample.

    Args:
        sample: A data sample as a metric receives it, with `gt_instances` and `ignored_instances`
            in VOC coordinates.

    Returns:
        The (N, 4) `bboxes` and (N,) `labels`, and `bboxes_ignore` and `labels_ignore` likewise.
    """
    instances, ignored = sample["gt_instances"], sample["ignored_instances"]
    return dict(
        bboxes=instances["bboxes"].cpu().numpy(),
        labels=instances["labels"].cpu().numpy(),
        bboxes_ignore=ignored["bboxes"].cpu().numpy(),
        labels_ignore=ignored["labels"].cpu().numpy(),
    )


def build_annotation(instances: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Build the ground truth from a dataset's data info, without running its pipeline.

    Args:
        instances: The `instances` of one image, each with `bbox` in VOC coordinates, `bbox_label`
            and `ignore_flag`.

    Returns:
        The same fields as `extract_sample_annotation`.
    """
    boxes = np.array([instance["bbox"] for instance in instances], np.float32).reshape(-1, 4)
    labels = np.array([instance["bbox_label"] for instance in instances], int)
    ignored = np.array([instance["ignore_flag"] for instance in instances], bool)
    return dict(
        bboxes=boxes[~ignored],
        labels=labels[~ignored],
        bboxes_ignore=boxes[ignored],
        labels_ignore=labels[ignored],
    )
