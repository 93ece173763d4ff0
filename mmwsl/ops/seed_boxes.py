"""Seeds, the pseudo ground-truth boxes: extraction from masks, assignment and regression targets.

Shapes: R regions, S seeds, K labels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from mmwsl.ops.box_iou import compute_box_iou, get_candidate_indices
from mmwsl.ops.instances import label_instances

_DELTA_SCALE = 5  # scales typical deltas to a magnitude of about 1
_MIN_FRAGMENT_FRACTION = 0.05  # of the largest instance; smaller ones do not count toward the mean


class Seeds(NamedTuple):
    """The pseudo ground-truth boxes of one image.

    Attributes:
        boxes: (S, 4) xyxy boxes.
        labels: (S,) labels: the class index plus 1, 0 for a background box, or -1 for an unused
            row.
        weights: (S,) loss weights.
    """

    boxes: Tensor
    labels: Tensor
    weights: Tensor


def assign_seeds(boxes: Tensor, seeds: Seeds) -> tuple[Tensor, Tensor]:
    """Assign each box to the seed with the highest IoU. Ties go to the lowest index.

    Args:
        boxes: (R, 4) xyxy boxes.
        seeds: Seeds with at least one row, in the same coordinate system. Unused rows are ignored.

    Returns:
        The (R,) IoU with the assigned seed, or -1 if every row is unused, and the (R,) index of
            that seed.
    """
    indices = get_candidate_indices(seeds.labels >= 0)
    ious = compute_box_iou(boxes, seeds.boxes[indices]).masked_fill(seeds.labels[indices] < 0, -1)
    max_ious, assigned = ious.max(1)
    return max_ious, indices[assigned]


def encode_deltas(boxes: Tensor, targets: Tensor) -> Tensor:
    """Compute the regression targets that move each edge of a box onto its target box.

    Args:
        boxes: (R, 4) xyxy boxes.
        targets: (R, 4) xyxy target boxes.

    Returns:
        The (R, 4) displacements of x1, y1, x2 and y2, in fifths of the box's width or height.
    """
    return _DELTA_SCALE * (targets - boxes) / _compute_sizes(boxes)


def decode_deltas(boxes: Tensor, deltas: Tensor) -> Tensor:
    """Apply regression deltas to boxes. This is the inverse of `encode_deltas`.

    Args:
        boxes: (R, 4) xyxy boxes.
        deltas: (R, 4) edge displacements, as `encode_deltas` returns them.

    Returns:
        The (R, 4) xyxy boxes. Opposite edges that would cross are both set to their midpoint.
    """
    decoded = boxes + deltas.float() / _DELTA_SCALE * _compute_sizes(boxes)
    centers = (decoded[:, :2] + decoded[:, 2:]) / 2
    return torch.cat([decoded[:, :2].minimum(centers), decoded[:, 2:].maximum(centers)], dim=1)


def extract_mask_seeds(
    probabilities: Tensor,
    labels: Tensor,
    present_labels: Sequence[int],
    min_area_fraction: float,
    split_instances: bool = False,
) -> Seeds:
    """Extract seeds from the connected components of the argmax of label probabilities.

    A present label without such a seed gets one around the largest component in which its
    probability is at least half of its maximum. Otherwise a small or low-confidence object would be
    supervised as background.

    Args:
        probabilities: (K, H, W) label probabilities.
        labels: The (K,) label of each channel; 0 is the background.
        present_labels: The labels that must have a seed. Each must occur once in `labels`.
        min_area_fraction: See `extract_component_seeds`.
        split_instances: See `extract_component_seeds`.

    Returns:
        Seeds in the pixel coordinates of `probabilities`, each with a weight of 1.
    """
    label_map = labels[probabilities.max(dim=0).indices]
    seed_groups = [
        extract_component_seeds(label_map, min_area_fraction, split_instances=split_instances)
    ]
    missing_labels = set(present_labels) - set(seed_groups[0].labels.tolist())
    for label in sorted(missing_labels):
        (class_probabilities,) = probabilities[labels == label]
        peak_map = (class_probabilities >= class_probabilities.max() / 2) * label
        seed_groups.append(extract_component_seeds(peak_map, min_area_fraction=1, min_pixels=1))
    return Seeds(*map(torch.cat, zip(*seed_groups)))


def extract_component_seeds(
    label_map: Tensor, min_area_fraction: float, min_pixels: int = 4, split_instances: bool = False
) -> Seeds:
    """Extract the bounding box of each 4-connected component of each foreground label.

    Args:
        label_map: (H, W) integer labels; 0 is the background.
        min_area_fraction: A component is omitted if its area is below this fraction of the area of
            its label's largest component.
        min_pixels: A component is omitted if it has fewer pixels.
        split_instances: Whether to split components with `mmwsl.ops.instances.label_instances`.
            Areas are then compared with the mean instance, since the largest may be a group.

    Returns:
        Seeds in the pixel coordinates of `label_map`, ordered by label, each with a weight of 1.
    """
    rows, pixels = [], label_map.cpu().numpy()
    for label in np.unique(pixels[pixels > 0]):
        mask = pixels == label
        components = label_instances(mask) if split_instances else ndimage.label(mask)[0]
        areas = np.bincount(components.ravel())[1:]
        reference_area = float(areas.max())
        if split_instances:
            reference_area = areas[areas >= _MIN_FRAGMENT_FRACTION * reference_area].mean()
        rows += [
            (x.start, y.start, x.stop, y.stop, int(label))
            for (y, x), area in zip(ndimage.find_objects(components), areas)
            if area >= max(min_area_fraction * reference_area, min_pixels)
        ]
    table = torch.tensor(rows, dtype=torch.float32, device=label_map.device).view(-1, 5)
    return Seeds(table[:, :4], table[:, 4].long(), torch.ones_like(table[:, 4]))


def _compute_sizes(boxes: Tensor) -> Tensor:
    """Return the (R, 4) width, height, width and height of each box, clamped to be positive."""
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=1e-3).repeat(1, 2)
