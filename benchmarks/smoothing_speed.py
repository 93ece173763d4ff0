"""Time PAMR and the smoothing priors against direct implementations of their formulas.

    python benchmarks/smoothing_speed.py data/VOCdevkit/VOC2007/JPEGImages --images 3

The images are real. The scores are random, for 21 labels at the image's size. Both implementations
receive the same regions.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import torch
from timing import print_comparison
from torch.nn.functional import pad

from mmwsl.images import find_images, read_image
from mmwsl.ops.pamr import DILATIONS, apply_pamr
from mmwsl.ops.smoothing import (
    compute_box_objectness,
    compute_segment_objectness,
    compute_superpixel_votes,
)
from mmwsl.proposals import propose
from mmwsl.proposals.superpixels import superpixels

NUM_LABELS = 21


def _stack_neighbors(maps, include_center=False):
    """Return the (K, neighbors, H, W) neighbors of each pixel of (K, H, W) maps."""
    margin, (height, width) = max(DILATIONS), maps.shape[1:]
    padded = pad(maps, [margin] * 4, mode="replicate")
    corners = [
        (margin + dilation * dy, margin + dilation * dx)
        for dilation, dy, dx in product(DILATIONS, (-1, 0, 1), (-1, 0, 1))
        if dy or dx or include_center
    ]
    return torch.stack([padded[:, y : y + height, x : x + width] for y, x in corners], dim=1)


def _apply_pamr_directly(scores, image):
    scale = 0.1 * _stack_neighbors(image, include_center=True).std(dim=1, keepdim=True) + 1e-8
    weights = (-(_stack_neighbors(image) - image[:, None]).abs() / scale).mean(dim=0).softmax(dim=0)
    for _ in range(10):
        scores = (_stack_neighbors(scores) * weights).sum(dim=1)
    return scores


def _compute_votes_directly(labels, superpixel_map):
    labels, superpixel_map = labels.numpy(), superpixel_map.numpy()
    fractions = np.zeros((NUM_LABELS, *labels.shape), np.float32)
    for index in np.unique(superpixel_map):
        mask = superpixel_map == index
        fractions[:, mask] = np.bincount(labels[mask], minlength=NUM_LABELS)[:, None] / mask.sum()
    return torch.from_numpy(fractions)


def _average_region_scores(regions, scores, size):
    """Return each pixel's mean score over the regions, which are NumPy indices, that cover it."""
    score_sums, counts = np.zeros((2, *size), np.float32)
    for region, score in zip(regions, scores.numpy()):
        score_sums[region] += score
        counts[region] += 1
    return torch.from_numpy(score_sums / counts.clip(1))


def _compute_box_objectness_directly(boxes, scores, size):
    slices = (np.s_[y1:y2, x1:x2] for x1, y1, x2, y2 in boxes.round().int().tolist())
    return _average_region_scores(slices, scores, size)


def _compute_segment_objectness_directly(members, scores, superpixel_map):
    masks = (row[superpixel_map.numpy()] for row in members.numpy())
    return _average_region_scores(masks, scores, superpixel_map.shape)


def _build_arguments(image):
    """Return the arguments of each of the four pairs of implementations, for one image."""
    scores = torch.randn(NUM_LABELS, *image.shape[:2]).softmax(dim=0)
    boxes, segments = propose(image, "edge-boxes"), propose(image, "segments")
    segment_arrays = segments.members, segments.scores, segments.superpixels.astype(int)
    return [
        (scores, torch.from_numpy(image).permute(2, 0, 1).float().contiguous()),
        (scores.argmax(dim=0), torch.from_numpy(superpixels(image, 200, 0.5, 100).astype(int))),
        (torch.from_numpy(boxes.boxes), torch.from_numpy(boxes.scores), image.shape[:2]),
        tuple(map(torch.from_numpy, segment_arrays)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("--images", type=int, default=3)
    args = parser.parse_args()
    images = map(read_image, find_images(args.directory)[: args.images])
    compute_votes = partial(compute_superpixel_votes, num_labels=NUM_LABELS)
    pairs = {
        "PAMR, 10 steps": (_apply_pamr_directly, apply_pamr),
        "SP-sppxl": (_compute_votes_directly, compute_votes),
        "SP-bb": (_compute_box_objectness_directly, compute_box_objectness),
        "SP-seg": (_compute_segment_objectness_directly, compute_segment_objectness),
    }
    print("| Operation | Direct | mmwsl | Ratio |\n|---|---:|---:|---:|")
    for (name, pair), cases in zip(pairs.items(), zip(*map(_build_arguments, images))):
        direct, optimized = (lambda case, function=function: function(*case) for function in pair)
        torch.testing.assert_close(optimized(cases[0]), direct(cases[0]), atol=1e-4, rtol=1e-3)
        print_comparison(name, direct, optimized, cases, warm_up=False)


if __name__ == "__main__":
    main()
