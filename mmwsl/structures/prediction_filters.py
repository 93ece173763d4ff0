"""Selection of the tags and boxes of a prediction, for display or as pseudo-labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mmwsl.structures.prediction import Prediction
from mmwsl.structures.record import Box, Record
from mmwsl.utils.text import casefold_name

TAG_THRESHOLD = 0.5
_MIN_DISPLAY_SCORE = 0.3
_MIN_RELATIVE_SCORE = 0.5  # of a pseudo-label, as a fraction of the top score of its class
_MAX_OVERLAP = 0.5  # of two pseudo-labels of one class: intersection over the smaller area


class Detection(NamedTuple):
    """One predicted box.

    Attributes:
        label: The zero-based class index.
        score: The score, from 0 to 1.
        box: Continuous xyxy coordinates.
    """

    label: int
    score: float
    box: Box


def list_detections(prediction: Prediction) -> list[Detection]:
    """List every box of a prediction.

    Args:
        prediction: The prediction for one image.

    Returns:
        The detections in descending order of score, with ties in their original order. Empty if
            the model predicts no boxes.
    """
    boxes, scores, labels = prediction.boxes, prediction.scores, prediction.labels
    if boxes is None or scores is None or labels is None:
        return []
    order = np.argsort(-scores, kind="stable")
    rows = zip(labels[order].tolist(), scores[order].tolist(), boxes[order].tolist())
    return [Detection(label, score, tuple(box)) for label, score, box in rows]


def get_predicted_tags(prediction: Prediction) -> list[int]:
    """Return the classes whose tag probability is at least `TAG_THRESHOLD`.

    Args:
        prediction: The prediction for one image.

    Returns:
        Class indices in ascending order.
    """
    return np.flatnonzero(prediction.tags >= TAG_THRESHOLD).tolist()


def get_tag_indices(record: Record, classes: Sequence[str], difficult: bool = True) -> list[int]:
    """Return the class indices of an image's ground-truth tags.

    Args:
        record: The image. An unlabeled image has no tags.
        classes: The class names, which are matched case-insensitively. Other tags are omitted.
        difficult: Whether instances marked as difficult count as tags.

    Returns:
        Indices into `classes`, in ascending order.
    """
    names = {
        casefold_name(instance.name)
        for instance in record.instances or ()
        if difficult or not instance.difficult
    }
    return [label for label, name in enumerate(classes) if casefold_name(name) in names]


def select_displayed_boxes(prediction: Prediction) -> list[Detection]:
    """Select the boxes to draw: those that score 0.3 or more, and the top box of each tag.

    A predicted tag keeps its top box at any score, because WSDDN's box scores are low.

    Args:
        prediction: The prediction for one image.

    Returns:
        The selected detections, in descending order of score.
    """
    tags_without_box = set(get_predicted_tags(prediction))
    selected = []
    for detection in list_detections(prediction):
        if detection.score >= _MIN_DISPLAY_SCORE or detection.label in tags_without_box:
            selected.append(detection)
            tags_without_box.discard(detection.label)
    return selected


def select_pseudo_labels(prediction: Prediction, tags: Sequence[int]) -> Prediction:
    """Restrict a prediction to the given classes and to their confident boxes.

    Each class keeps its top box, and any box that has at least half of the top score and is not
    nested with a selected box. Boxes are clipped to the image, and empty boxes are dropped.

    Args:
        prediction: The prediction for one image.
        tags: The indices of the classes to keep.

    Returns:
        A copy with the selected boxes in descending order of score, and with the mask pixels of
            other classes set to the background. Its `tags` are unchanged.
    """
    if prediction.mask is not None:
        mask_values = [tag + 1 for tag in tags]
        lookup_table = np.zeros(len(prediction.classes) + 1, np.uint16)
        lookup_table[mask_values] = mask_values
        prediction = replace(prediction, mask=lookup_table[prediction.mask])
    if prediction.boxes is None:
        return prediction
    width, height = prediction.size
    clipped = replace(prediction, boxes=prediction.boxes.clip(0, (width, height, width, height)))
    candidates = [item for item in list_detections(clipped) if _compute_area(item.box) > 0]
    selected = []
    for tag in tags:
        selected += _select_confident_boxes([item for item in candidates if item.label == tag])
    selected.sort(key=lambda detection: -detection.score)
    return replace(
        prediction,
        boxes=np.array([detection.box for detection in selected]).reshape(-1, 4),
        scores=np.array([detection.score for detection in selected]),
        labels=np.array([detection.label for detection in selected], int),
    )


def _select_confident_boxes(detections: list[Detection]) -> list[Detection]:
    """Select pseudo-labels from the detections of one class, sorted by descending score."""
    selected = detections[:1]
    for detection in detections[1:]:
        if detection.score <= 0 or detection.score < _MIN_RELATIVE_SCORE * detections[0].score:
            break
        if not any(_are_nested(detection.box, other.box) for other in selected):
            selected.append(detection)
    return selected


def _are_nested(a: Box, b: Box) -> bool:
    intersection = max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
    return _compute_area(intersection) > _MAX_OVERLAP * min(_compute_area(a), _compute_area(b))


def _compute_area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)
