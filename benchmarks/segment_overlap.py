"""Measure how well the `segments` proposals cover the ground-truth masks of a VOC split.

    python benchmarks/segment_overlap.py data/VOCdevkit/VOC2007 [--backbone NAME]

An object is a connected component of one class's mask, so adjacent instances count as one.
Pixels with the value 255 are ignored. Set OMP_NUM_THREADS=1 for comparable times.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage, stats

from mmwsl.cli.errors import exit_on_bad_input
from mmwsl.images import read_image
from mmwsl.proposals import Proposals, propose
from mmwsl.readers.voc import read_voc

PROPOSAL_COUNTS = (10, 100, 300, 2000)
BACKGROUND, IGNORE_INDEX = 0, 255
MIN_OBJECT_PIXELS = 100  # smaller components are mostly fragments of an occluded object


def extract_object_masks(gt_mask: np.ndarray) -> list[np.ndarray]:
    """Split a ground-truth mask into 8-connected components.

    Args:
        gt_mask: The (H, W) ground-truth labels.

    Returns:
        One (H, W) bool mask per component of at least `MIN_OBJECT_PIXELS` pixels.
    """
    masks = []
    for label in np.setdiff1d(gt_mask, [BACKGROUND, IGNORE_INDEX]):
        components, count = ndimage.label(gt_mask == label, np.ones((3, 3)))
        masks += [components == index for index in range(1, count + 1)]
    return [mask for mask in masks if mask.sum() >= MIN_OBJECT_PIXELS]


def compute_best_overlaps(proposals: Proposals, gt_mask: np.ndarray) -> list[list[float]]:
    """Compute each object's highest mask IoU with the top-ranked segments.

    Args:
        proposals: The image's segments, by descending score.
        gt_mask: The (H, W) ground-truth labels.

    Returns:
        One row per object, with one IoU per element of `PROPOSAL_COUNTS`.
    """

    def count_segment_pixels(mask: np.ndarray) -> np.ndarray:
        counts = np.bincount(proposals.superpixels[mask], minlength=proposals.members.shape[1])
        return proposals.members @ counts

    areas = count_segment_pixels(gt_mask != IGNORE_INDEX)
    rows = []
    for mask in extract_object_masks(gt_mask):
        intersections = count_segment_pixels(mask)
        ious = intersections / (areas + mask.sum() - intersections)
        rows.append([ious[:count].max() for count in PROPOSAL_COUNTS])
    return rows


def compute_objectness_auc(proposals: Proposals, gt_mask: np.ndarray) -> float:
    """Compute the ROC AUC of per-pixel objectness, the mean score of the covering segments.

    Args:
        proposals: The image's segments.
        gt_mask: The (H, W) ground-truth labels.

    Returns:
        The probability that an object pixel has a higher objectness than a background pixel, or NaN
            if the image lacks either.
    """
    objectness = proposals.scores @ proposals.members / np.maximum(proposals.members.sum(axis=0), 1)
    is_object = (gt_mask != BACKGROUND) & (gt_mask != IGNORE_INDEX)
    object_scores = objectness[proposals.superpixels[is_object]]
    background_scores = objectness[proposals.superpixels[gt_mask == BACKGROUND]]
    pair_count = len(object_scores) * len(background_scores)
    if not pair_count:
        return np.nan
    return stats.mannwhitneyu(object_scores, background_scores).statistic / pair_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("voc", type=Path, help="a directory such as VOCdevkit/VOC2007")
    parser.add_argument("--split", default="Segmentation/val")
    parser.add_argument("--images", type=int, metavar="N", help="use only the first N images")
    parser.add_argument("--backbone", help="a timm model name")
    args = parser.parse_args()

    cv2.setNumThreads(1)
    records = read_voc(args.voc, args.split)[: args.images]
    # Compile the kernels and load the weights before the measurement.
    propose(records[0].path, "segments", backbone=args.backbone)
    overlaps, aucs, counts, seconds = [], [], [], []
    for record in records:
        image = read_image(record.path)
        gt_mask = np.array(Image.open(args.voc / "SegmentationClass" / f"{record.id}.png"))
        start = time.process_time()
        proposals = propose(image, "segments", backbone=args.backbone)
        seconds.append(time.process_time() - start)
        counts.append(len(proposals))
        overlaps += compute_best_overlaps(proposals, gt_mask)
        aucs.append(compute_objectness_auc(proposals, gt_mask))

    print(f"{args.split}: {len(records)} images, {len(overlaps)} objects")
    print(f"{np.mean(counts):.0f} segments and {np.mean(seconds):.3f} s per image")
    for count, ious in zip(PROPOSAL_COUNTS, np.transpose(overlaps)):
        recall = np.mean(ious >= 0.5)
        print(f"top {count:4}: mean best overlap {ious.mean():.3f}, recall at 0.5 {recall:.3f}")
    print(f"objectness, mean ROC AUC per image: {np.nanmean(aucs):.3f}")


if __name__ == "__main__":
    with exit_on_bad_input():
        main()
