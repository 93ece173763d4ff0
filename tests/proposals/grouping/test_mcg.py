"""Tests of the masks of the `segments` method."""

import numpy as np
from scipy import ndimage

from mmwsl.proposals import Proposals, propose


def compute_max_iou(masks, gt_mask):
    return ((masks & gt_mask).sum(axis=(1, 2)) / (masks | gt_mask).sum(axis=(1, 2))).max()


def test_segments_rank_objects_above_background(draw_scene):
    image, gt_masks = draw_scene()
    proposals = propose(image, "segments")
    assert all(compute_max_iou(proposals[:5].masks, mask) > 0.9 for mask in gt_masks)
    superpixel_objectness = proposals.scores @ proposals.members / proposals.members.sum(axis=0)
    objectness = superpixel_objectness[proposals.superpixels]
    background_objectness = objectness[~(gt_masks[0] | gt_masks[1])].mean()
    assert all(objectness[mask].mean() > 1.5 * background_objectness for mask in gt_masks)


def test_segments_have_connected_masks_and_tight_boxes(mosaic_image, compute_mask_box):
    proposals = Proposals.from_bytes(propose(mosaic_image, "segments", max_pixels=9000).to_bytes())
    assert proposals.superpixels.shape == mosaic_image.shape[:2]
    assert proposals.boxes.tolist() == [compute_mask_box(mask) for mask in proposals.masks]
    assert all(ndimage.label(mask)[1] == 1 for mask in proposals.masks)


def test_segments_with_backbone_find_object_without_color_cue(mosaic_image, monkeypatch):
    tile_labels = np.zeros((15, 21), int)
    tile_labels[2:13, 3:8] = tile_labels[8:13, 3:16] = 1
    feature_map = np.eye(2, dtype=np.float32)[tile_labels]
    monkeypatch.setattr(
        "mmwsl.proposals.grouping.dense_features.extract_dense_features",
        lambda image, model_name: feature_map,
    )
    gt_mask = tile_labels.repeat(7, axis=0).repeat(7, axis=1) == 1
    with_backbone = propose(mosaic_image, "segments", sigma=0, backbone="x")
    assert compute_max_iou(with_backbone[:1].masks, gt_mask) == 1
    without_backbone = propose(mosaic_image, "segments", sigma=0)
    assert compute_max_iou(without_backbone[:1].masks, gt_mask) < 0.6
