"""Tests of the behavior that Selective Search and `segments` have in common, through `propose`."""

import json

import numpy as np
import pytest

from mmwsl.proposals import propose
from mmwsl.proposals.box_ops import compute_box_iou
from mmwsl.proposals.methods import resolve_settings
from mmwsl.utils.errors import InputError

parametrize_methods = pytest.mark.parametrize("method", ["selective-search", "segments"])


@parametrize_methods
def test_propose_finds_one_color_and_two_color_objects(method, draw_scene, compute_mask_box):
    image, gt_masks = draw_scene()
    gt_boxes = [compute_mask_box(mask) for mask in gt_masks]
    assert (compute_box_iou(gt_boxes, propose(image, method).boxes).max(axis=1) > 0.85).all()


@parametrize_methods
def test_propose_downscaled_image_returns_original_coordinates(
    method, draw_scene, compute_mask_box
):
    image, (disk, _) = draw_scene(scale_factor=5)
    assert compute_box_iou(compute_mask_box(disk), propose(image, method).boxes).max() > 0.9


@parametrize_methods
def test_propose_returns_ranked_deterministic_boxes_after_nms(method, mosaic_image):
    proposals = propose(mosaic_image, method, nms_iou=0.6)
    boxes, scores = proposals.boxes, proposals.scores
    assert len(proposals) > 50
    assert boxes.dtype == scores.dtype == np.float32
    assert scores[0] == 1 and scores[-1] >= 0 and (np.diff(scores) <= 0).all()
    assert np.triu(compute_box_iou(boxes, boxes), 1).max() <= 0.6 + 1e-6
    settings = json.loads(json.dumps(resolve_settings(method, dict(nms_iou=0.6, max_proposals=20))))
    assert propose(mosaic_image, method, **settings).to_bytes() == proposals[:20].to_bytes()


@parametrize_methods
@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (250_000, 1), (700, 900)])
def test_propose_uniform_image_returns_whole_image_box(method, shape):
    proposals = propose(np.full(shape, 77, np.uint8), method)
    assert proposals.boxes.tolist() == [[0, 0, shape[1], shape[0]]]
    assert proposals.scores.tolist() == [1]


@parametrize_methods
@pytest.mark.parametrize("shape", [(1, 2), (3, 2000), (500, 1)])
def test_propose_narrow_noise_image_returns_boxes_in_bounds(method, shape):
    proposals = propose(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8), method)
    starts, ends = proposals.boxes[:, :2], proposals.boxes[:, 2:]
    assert len(proposals) and ((starts >= 0) & (starts < ends) & (ends <= shape[::-1])).all()
    assert np.isfinite(proposals.scores).all()


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("selective-search", dict(max_proposals=0), "max_proposals"),
        ("selective-search", dict(ks=100), "ks must be a list"),
        ("selective-search", dict(colour_spaces=["cmyk"]), "cmyk"),
        ("segments", dict(nms_iou=1.5), "nms_iou"),
        ("segments", dict(scales=[]), "scales"),
        ("segments", dict(scales=[1, "2"]), "scales"),
        ("segments", dict(k=float("nan")), "k must"),
    ],
)
def test_propose_invalid_setting_raises(method, settings, message, mosaic_image):
    with pytest.raises(InputError, match=message):
        propose(mosaic_image, method, **settings)
