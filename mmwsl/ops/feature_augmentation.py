"""Data augmentation and box sampling for a detector, applied to feature maps.

Boxes are xyxy in feature-map coordinates. Shapes: R regions, S seeds, D channels.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mmwsl.ops.seed_boxes import Seeds, assign_seeds, decode_deltas

_JITTERED_BOX_COUNT = 16  # boxes that are sampled around the seeds
_JITTER_STD = 0.6  # the standard deviation of their deltas
_MAX_CROP_FRACTION = 0.2  # of an object's width, that duplication may crop from each copy


class FeatureSample(NamedTuple):
    """One image's training example for a detector.

    Attributes:
        features: The channels-last (H, W, D) feature map.
        boxes: The (R, 4) proposals.
        seeds: The pseudo ground truth.
    """

    features: Tensor
    boxes: Tensor
    seeds: Seeds


def duplicate_object(sample: FeatureSample) -> FeatureSample:
    """Repeat the feature columns of a random seed, so that its object is adjacent to a copy.

    Each copy becomes a seed, and the box around both becomes a background seed. A semantic mask
    merges adjacent instances of one class; this augmentation trains the detector to separate them.

    Args:
        sample: A sample with at least one seed.

    Returns:
        A wider sample in which each proposal is randomly unchanged, shifted or stretched by the
            inserted width; or `sample` itself if the seed is too narrow to duplicate.
    """
    features, boxes, seeds = sample
    seed_index = int(torch.randint(len(seeds.boxes), ()))
    x1, _, x2, _ = seeds.boxes[seed_index].tolist()
    left_crop, right_crop = (torch.rand(2) * _MAX_CROP_FRACTION * (x2 - x1)).tolist()
    start, end = round(x1 + left_crop), round(x2 - right_crop)
    if end <= start:
        return sample
    width = end - start
    displacements = boxes.new_tensor([[0, 0, 0, 0], [width, 0, width, 0], [0, 0, width, 0]])
    _, shift, stretch = displacements

    # The output consists of a left part, columns [0, end), and a right part, columns [start, W).
    # A seed that spans the repeated columns is stretched. Any other seed is kept in each part that
    # contains more than half of its width.
    left_boxes, right_boxes = seeds.boxes.clone(), seeds.boxes.clone()
    left_boxes[:, 2].clamp_(max=end)
    right_boxes[:, 0].clamp_(min=start)
    is_selected = torch.arange(len(left_boxes), device=left_boxes.device) == seed_index
    is_spanning = (left_boxes[:, 0] < start) & (right_boxes[:, 2] > end) & ~is_selected
    half_widths = _compute_widths(seeds.boxes) / 2
    keep_left = (_compute_widths(left_boxes) > half_widths) & ~is_spanning
    keep_right = (_compute_widths(right_boxes) > half_widths) & ~is_spanning
    keep = torch.cat([keep_left, keep_right, is_spanning | is_selected])
    candidates = Seeds(
        torch.cat([left_boxes, right_boxes + shift, seeds.boxes + stretch]),
        torch.cat([seeds.labels, seeds.labels, seeds.labels * is_spanning]),
        seeds.weights.repeat(3),
    )
    return FeatureSample(
        torch.cat([features[:, :end], features[:, start:]], dim=1),
        boxes + displacements[torch.randint(3, (len(boxes),), device=boxes.device)],
        Seeds(*(values[keep] for values in candidates)),
    )


def flip_sample(sample: FeatureSample) -> FeatureSample:
    """Flip a sample horizontally.

    Args:
        sample: The sample to flip.

    Returns:
        A sample with the feature map, the proposals and the seeds flipped.
    """
    features, boxes, seeds = sample
    width = features.shape[1]

    def flip_boxes(boxes: Tensor) -> Tensor:
        x1, y1, x2, y2 = boxes.unbind(1)
        return torch.stack([width - x2, y1, width - x1, y2], dim=1)

    return FeatureSample(
        features.flip(1), flip_boxes(boxes), seeds._replace(boxes=flip_boxes(seeds.boxes))
    )


def sample_boxes(sample: FeatureSample, count: int, iou_threshold: float) -> Tensor:
    """Sample training boxes from the proposals and from jittered seeds, without replacement.

    Boxes that match a seed or overlap one slightly are preferred. The matching boxes of each seed
    have the same total sampling weight, whatever the size of the seed.

    Args:
        sample: A sample with at least one seed.
        count: The number of boxes to sample.
        iou_threshold: A box matches its closest seed if their IoU is at least this value.

    Returns:
        The (count, 4) boxes, or all candidates if there are fewer.
    """
    features, boxes, seeds = sample
    seed_count = len(seeds.boxes)
    jittered = seeds.boxes[torch.randint(seed_count, (_JITTERED_BOX_COUNT,), device=boxes.device)]
    jittered = decode_deltas(jittered, torch.randn_like(jittered) * _JITTER_STD).clamp(min=0)
    max_coordinates = boxes.new_tensor(features.shape[1::-1] * 2)  # (W, H, W, H)
    boxes = torch.cat([boxes, jittered.minimum(max_coordinates)])

    ious, seed_indices = assign_seeds(boxes, seeds)
    is_match = ious >= iou_threshold
    match_counts = torch.zeros_like(seeds.weights).index_add_(0, seed_indices, is_match.float())
    weights = torch.where(
        is_match,
        0.35 / match_counts[seed_indices].clamp(min=1) / seed_count,
        (0.3 + (ious > 0.1)) / len(boxes),
    )
    return boxes[torch.multinomial(weights, min(count, len(boxes)))]


def _compute_widths(boxes: Tensor) -> Tensor:
    return boxes[:, 2] - boxes[:, 0]
