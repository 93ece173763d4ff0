"""Tests of `VOCBoxMetric`."""

import pytest
import torch
from mmengine.registry import METRICS

from mmwsl import InputError


def make_instances(boxes, labels):
    scores = torch.ones(len(labels))
    return dict(bboxes=torch.tensor(boxes).float(), labels=torch.tensor(labels), scores=scores)


def test_voc_metric_exact_box_on_tiny_object_matches():
    metric = METRICS.build(dict(type="VOCBoxMetric", _scope_="mmdet", iou_thrs=0.99))
    metric.dataset_meta = dict(classes=("a",))
    no_instances = dict(bboxes=torch.zeros(0, 4), labels=torch.zeros(0).long())
    ground_truth = dict(
        gt_instances=make_instances([[4, 4, 5, 5]], [0]), ignored_instances=no_instances
    )
    metric.process(None, [dict(ground_truth, pred_instances=make_instances([[4, 4, 6, 6]], [0]))])
    assert metric.evaluate(1)["pascal_voc/mAP"] == pytest.approx(1)


def test_voc_metric_label_beyond_classes_raises():
    metric = METRICS.build(dict(type="VOCBoxMetric", _scope_="mmdet"))
    metric.dataset_meta = dict(classes=("a",))
    instances = make_instances([[4, 4, 6, 6]], [1])
    sample = dict.fromkeys(("gt_instances", "ignored_instances", "pred_instances"), instances)
    with pytest.raises(InputError, match="predicts the label 1, but the dataset has 1 classes"):
        metric.process(None, [sample])
