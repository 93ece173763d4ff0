"""Metrics for weakly supervised models, and adapters of the mmdet and mmseg metrics."""

from mmwsl.evaluation.metrics.coco_metric import COCOBoxMetric
from mmwsl.evaluation.metrics.corloc_metric import CorLocMetric
from mmwsl.evaluation.metrics.iou_metric import MaskIoUMetric
from mmwsl.evaluation.metrics.tag_ap_metric import TagAPMetric
from mmwsl.evaluation.metrics.voc_metric import VOCBoxMetric

__all__ = ["COCOBoxMetric", "CorLocMetric", "MaskIoUMetric", "TagAPMetric", "VOCBoxMetric"]
