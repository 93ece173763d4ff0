"""Validation of ground-truth boxes."""

from collections.abc import Sequence

from mmwsl.structures.record import Box, Record
from mmwsl.utils.text import casefold_name, format_items

# COCO's own annotation files contain a few boxes without area, which cannot affect a score.
_MAX_INVALID_FRACTION = 1e-4


def describe_missing_boxes(records: Sequence[Record], classes: Sequence[str]) -> str | None:
    """Describe the objects without a valid box in a split that has boxes.

    Box metrics would count a detection of such an object as a false positive, and would leave a
    class with no box out of their mean.

    Args:
        records: The images of the split.
        classes: The evaluated classes. Objects of other classes need no box.

    Returns:
        An error message, or None if all objects have a box, or none has.
    """
    names = set(map(casefold_name, classes))
    objects = [(record, instance) for record in records for instance in record.instances or ()]
    if not any(instance.box for _, instance in objects):
        return None
    missing_boxes = [
        f"{instance.name} in {record.path.name}"
        for record, instance in objects
        if casefold_name(instance.name) in names and not _has_area(instance.box)
    ]
    if len(missing_boxes) <= _MAX_INVALID_FRACTION * len(objects):
        return None
    return (
        f"{len(missing_boxes)} of {len(objects)} objects have no valid box: "
        f"{format_items(missing_boxes, 5)}. Give every object a box, or none"
    )


def _has_area(box: Box | None) -> bool:
    return box is not None and box[0] < box[2] and box[1] < box[3]
