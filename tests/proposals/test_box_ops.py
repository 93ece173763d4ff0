"""Tests of IoU and non-maximum suppression for NumPy boxes."""

import numpy as np
import pytest

from mmwsl.proposals.box_ops import compute_box_iou, nms_sorted_boxes


def test_box_iou_matches_expected_values():
    boxes = [[0, 0, 4, 2], [2, 0, 6, 2], [4, 0, 8, 2], [9, 9, 12, 12], [1, 1, 1, 1]]
    np.testing.assert_allclose(compute_box_iou([[0, 0, 4, 2]], boxes), [[1, 1 / 3, 0, 0, 0]])
    assert compute_box_iou([[1, 1, 1, 1]], [[1, 1, 1, 1]]) == 0
    assert compute_box_iou(np.empty((0, 4)), boxes).shape == (0, 5)


def test_box_iou_uint16_input_does_not_overflow():
    box1, box2 = np.array([[[0, 0, 600, 600]], [[300, 0, 900, 600]]], np.uint16)
    assert compute_box_iou(box1, box2) == pytest.approx(1 / 3)


def test_nms_suppressed_box_does_not_suppress_others():
    boxes = np.array([[0, 0, 10, 1], [2, 0, 12, 1], [4, 0, 14, 1]])
    assert nms_sorted_boxes(boxes, 0.5, 10).tolist() == [0, 2]
    assert nms_sorted_boxes(boxes, 0.5, 1).tolist() == [0]
    assert nms_sorted_boxes(boxes[:0], 0.5, 10).tolist() == []


def test_nms_iou_at_threshold_keeps_box():
    assert nms_sorted_boxes(np.array([[0, 0, 4, 4], [0, 0, 4, 2]]), 0.5, 10).tolist() == [0, 1]


@pytest.mark.parametrize("threshold", [0.0, 0.25, 0.75])
def test_nms_random_boxes_match_reference(threshold):
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 30, (400, 2))
    boxes = np.hstack([corners, corners + rng.integers(1, 40, (400, 2))])
    ious = compute_box_iou(boxes, boxes)
    expected = []
    for index in range(len(boxes)):
        if all(ious[index, kept_index] <= threshold for kept_index in expected):
            expected.append(index)
    assert nms_sorted_boxes(boxes, threshold, 1000).tolist() == expected
    assert nms_sorted_boxes(boxes, threshold, 3).tolist() == expected[:3]
