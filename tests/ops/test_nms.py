"""Tests of NMS, soft NMS and box voting."""

import math

import pytest
import torch
from torchvision.ops import nms

from mmwsl.ops.nms import select_detections


def test_nms_runs_per_class_and_keeps_top_region_per_class():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 9], [20, 20, 30, 30]])
    scores = torch.tensor([[0.5, 1e-9], [0.4, 3e-9], [0.1, 2e-9]])
    kept_boxes, kept_scores, labels = select_detections(boxes, scores, 1e-4, 0.4, 100)
    assert torch.equal(kept_boxes, boxes[[0, 2, 1]])
    assert labels.tolist() == [0, 0, 1]
    assert kept_scores.tolist() == pytest.approx([0.5, 0.1, 3e-9])
    assert select_detections(boxes, scores, 1e-4, 0.4, 1)[2].tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_nms_with_early_stop_matches_full_nms(seed):
    """A larger `seed` packs the boxes more densely, so NMS must consider more candidates."""
    torch.manual_seed(seed)
    corners, scores = torch.rand(200, 2) * 40 / (1 + seed) ** 2, torch.rand(200, 3)
    boxes, expected = torch.cat([corners, corners + 5], dim=1), []
    for label, class_scores in enumerate(scores.T):
        expected += [(class_scores[index].item(), label) for index in nms(boxes, class_scores, 0.3)]
    _, kept_scores, labels = select_detections(boxes, scores, 0, 0.3, max_detections=12)
    detections = list(zip(kept_scores.tolist(), labels.tolist()))
    assert detections[:12] == sorted(expected, reverse=True)[:12]


def test_nms_top_regions_of_absent_classes_displace_no_detection():
    boxes, scores = torch.tensor([[0.0, 0, 9, 9], [20, 0, 29, 9]]), torch.full((2, 5), 1e-6)
    scores[:, 0] = 0.9
    _, _, labels = select_detections(boxes, scores, 0.01, 0.4, max_detections=3)
    assert labels.tolist() == [0, 0, 1, 2, 3, 4]


def test_soft_nms_matches_worked_example():
    """The second box has an IoU of 1/2 with the first and the third, whose own IoU is 0."""
    boxes = torch.tensor([[0.0, 0, 5, 1], [0, 0, 10, 1], [5, 0, 10, 1]])
    scores = torch.tensor([[0.9, 0], [0.8, 1e-6], [0.5, 0]])
    kept_boxes, kept_scores, labels = select_detections(boxes, scores, 0.01, 0.4, 9, sigma=0.25)
    assert torch.equal(kept_boxes, boxes[[0, 2, 1, 1]])
    assert kept_scores.tolist() == pytest.approx([0.9, 0.5, 0.8 / math.e**2, 1e-6])
    assert labels.tolist() == [0, 0, 0, 1]
    assert select_detections(boxes, scores, 0.01, 0.4, 1, sigma=0.25)[2].tolist() == [0, 1]
    assert not len(select_detections(boxes[:0], scores[:0], 0.01, 0.4, 9, 0.6, 0.25)[0])


def test_box_voting_averages_boxes_within_class():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 14, 10], [0, 0, 8, 10]])
    scores = torch.tensor([[0.6, 0], [0.2, 0], [0, 0.5]])
    voted_boxes, _, _ = select_detections(boxes, scores, 0.01, 0.4, 10, vote_iou=0.6)
    assert voted_boxes[:, 2].tolist() == pytest.approx([11, 8])
