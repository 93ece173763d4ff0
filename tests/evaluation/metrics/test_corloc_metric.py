"""Tests of `CorLocMetric`."""

import pytest
import torch

from mmwsl.evaluation import CorLocMetric

HIT, MISS = [0.0, 0, 9, 9], [50.0, 50, 59, 59]


def make_sample(ground_truth, detections, difficult=()):
    """Build a data sample from (label, box) objects and (label, box, score) detections."""

    def make_instances(rows):
        return dict(
            labels=torch.tensor([row[0] for row in rows], dtype=torch.long),
            bboxes=torch.tensor([row[1] for row in rows]).view(-1, 4),
            scores=torch.tensor([row[2] for row in rows if len(row) > 2]),
        )

    return dict(
        gt_instances=make_instances(ground_truth),
        ignored_instances=make_instances(difficult),
        pred_instances=make_instances(detections),
    )


def compute_corloc(*samples):
    metric = CorLocMetric()
    metric.process(None, samples)
    return metric.compute_metrics(metric.results)["CorLoc"]


def test_corloc_multiple_boxes_uses_top_box_and_averages_classes():
    assert compute_corloc(
        make_sample([(0, HIT)], [(0, MISS, 0.1), (0, HIT, 0.2), (1, MISS, 0.9)]),
        make_sample([(0, HIT)], [(0, MISS, 0.3), (0, HIT, 0.2)]),
        make_sample([(0, HIT), (1, HIT)], [(1, HIT, 1e-9)]),
    ) == pytest.approx((1 / 3 + 1) / 2)


def test_corloc_iou_at_threshold_counts_as_hit():
    assert compute_corloc(make_sample([(0, HIT)], [(0, [0.0, 0, 10, 5], 1)])) == 1
    assert compute_corloc(make_sample([(0, HIT)], [(0, [0.0, 0, 9, 3], 1)])) == 0


def test_corloc_difficult_objects_count_like_other_objects():
    miss = make_sample([], [(1, MISS, 1)], difficult=[(1, HIT)])
    hit = make_sample([(1, MISS)], [(1, HIT, 1)], difficult=[(1, HIT)])
    assert compute_corloc(miss, hit) == 0.5
    assert compute_corloc(make_sample([], [], difficult=[(2, HIT)]), hit) == 0.5
