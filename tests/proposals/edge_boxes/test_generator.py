"""Tests of the Edge Boxes generator."""

import json

import cv2
import numpy as np
import pytest

from mmwsl.proposals import propose
from mmwsl.proposals.box_ops import compute_box_iou
from mmwsl.proposals.edge_boxes.generator import (
    MAX_EDGE_MAP_PIXELS,
    generate_edge_boxes,
    generate_sliding_windows,
)
from mmwsl.proposals.methods import resolve_settings
from mmwsl.utils.errors import InputError

GT_BOXES = np.array([[20, 30, 80, 130], [120, 20, 220, 70], [150, 100, 200, 150]])


def draw_scene(scale_factor=1):
    rng = np.random.default_rng(0)
    image = rng.integers(90, 150, (160, 240, 3), np.uint8)
    for (x1, y1, x2, y2), color in zip(GT_BOXES, [(220, 40, 40), (30, 60, 200), (30, 220, 30)]):
        image[y1:y2, x1:x2] = color
    return cv2.resize(
        image, None, fx=scale_factor, fy=scale_factor, interpolation=cv2.INTER_NEAREST
    )


def generate_noise_image(*shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)


@pytest.mark.parametrize("scale_factor", [0.2, 1, 10])
def test_edge_boxes_ranks_objects_first_at_any_resolution(scale_factor):
    proposals = propose(draw_scene(scale_factor), "edge-boxes")
    assert compute_box_iou(GT_BOXES * scale_factor, proposals.boxes[:10]).max(axis=1).min() > 0.65


def test_edge_boxes_sharp_image_scores_independent_of_size():
    small_score, large_score = (
        generate_edge_boxes(draw_scene(scale_factor)).scores[0] for scale_factor in (2, 10)
    )
    assert small_score == pytest.approx(large_score, rel=0.1)


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 2000), (2000, 1), (120, 90)])
@pytest.mark.parametrize("edge_map", [None, lambda image: image[..., 0] > 200])
def test_edge_boxes_returns_valid_ranked_distinct_boxes(shape, edge_map):
    proposals = generate_edge_boxes(generate_noise_image(*shape), 300, beta=0.6, edge_map=edge_map)
    boxes, scores = proposals.boxes, proposals.scores
    assert 1 <= len(boxes) <= 300 and boxes.dtype == scores.dtype == np.float32
    assert boxes.min() >= 0 and (boxes[:, 2:] <= shape[::-1]).all()
    assert (boxes[:, 2:] > boxes[:, :2]).all()
    assert (np.diff(scores) <= 0).all() and scores[-1] >= 0
    assert np.triu(compute_box_iou(boxes, boxes), 1).max() <= 0.6


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (4000, 6000)])
def test_edge_boxes_uniform_image_returns_whole_image_box(shape):
    proposals = generate_edge_boxes(np.full((*shape, 3), 77, np.uint8))
    assert proposals.boxes.tolist() == [[0, 0, shape[1], shape[0]]]
    assert proposals.scores.tolist() == [0]


def test_edge_boxes_smaller_max_proposals_returns_prefix():
    image = generate_noise_image(60, 80)
    np.testing.assert_array_equal(
        generate_edge_boxes(image, 50).boxes, generate_edge_boxes(image).boxes[:50]
    )


@pytest.mark.parametrize("scale_factor", [0.5, 1, 1.4])
def test_edge_boxes_custom_edge_map_scores_at_reference_size(scale_factor):
    edges = np.zeros((round(375 * scale_factor), round(500 * scale_factor)), np.float32)
    box = np.rint(np.array([100, 50, 300, 250]) * scale_factor).astype(int)
    cv2.rectangle(edges, box[:2].tolist(), box[2:].tolist(), 0.5)
    proposals = generate_edge_boxes(
        generate_noise_image(*edges.shape), edge_map=lambda image: edges
    )
    assert compute_box_iou(box, proposals.boxes[0]) > 0.9
    assert proposals.scores[0] == pytest.approx(0.5 * 800 / 200**1.5, rel=0.07)


def test_edge_boxes_custom_edge_map_receives_downscaled_image():
    inputs = []
    generate_edge_boxes(
        draw_scene(10), edge_map=lambda image: inputs.append(image) or image[..., 0] * 0
    )
    assert inputs[0].size / 3 == pytest.approx(MAX_EDGE_MAP_PIXELS, rel=0.01)


def test_sliding_windows_cover_boxes_in_size_range():
    rng = np.random.default_rng(0)
    sizes = rng.uniform(25, 90, (100, 2))
    corners = rng.uniform(0, (150, 100) - sizes)
    windows = np.add(generate_sliding_windows((100, 150), 0.65, 0.03, 4), [0, 0, 1, 1])
    assert windows.min() == 0 and windows.max(axis=0)[2:].tolist() == [150, 100]
    assert compute_box_iou(np.hstack([corners, corners + sizes]), windows).max(axis=1).min() > 0.65


def test_edge_boxes_default_settings_round_trip_through_json():
    settings = resolve_settings("edge-boxes", {})
    assert json.loads(json.dumps(settings)) == settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_proposals": 0}, "max_proposals"),
        ({"max_proposals": 2.5}, "max_proposals"),
        ({"alpha": 1}, "alpha"),
        ({"beta": "high"}, "beta"),
        ({"min_area": 1000}, "min_area"),
        ({"max_aspect": 0.5}, "max_aspect"),
        ({"edge_map": "edges.png"}, "function"),
        ({"edge_map": lambda image: None}, "shape"),
        ({"edge_map": lambda image: image / 255}, r"\(160, 240, 3\)"),
        ({"edge_map": lambda image: image[..., 0]}, r"\[0, 1\]"),
        ({"edge_map": lambda image: image[..., 0] * np.nan}, "nan"),
    ],
)
def test_edge_boxes_invalid_setting_raises(settings, message):
    with pytest.raises(InputError, match=message):
        generate_edge_boxes(draw_scene(), **settings)
