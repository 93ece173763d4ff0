"""mmdet's PASCAL VOC metric, adapted to predictions in continuous coordinates."""

from collections.abc import Sequence
from typing import Any

from mmdet.evaluation import VOCMetric
from mmdet.registry import METRICS

from mmwsl.evaluation.functional.eval_map_format import (
    extract_sample_annotation,
    extract_sample_detections,
)
from mmwsl.evaluation.metrics.base_box_metric import BaseBoxMetric


@METRICS.register_module()
class VOCBoxMetric(BaseBoxMetric, VOCMetric):
    """PASCAL VOC box AP for predictions in continuous xyxy coordinates.

    It accepts the arguments of mmdet's `VOCMetric`. That metric treats box maxima as inclusive, so
    without a conversion every prediction would be one pixel too wide and too tall.
    """

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Store the ground truth and the detections of one batch, in VOC coordinates.

        Args:
            data_batch: The model inputs. Unused.
            data_samples: Samples with `pred_instances` in continuous xyxy coordinates, and
                `gt_instances` and `ignored_instances` in VOC coordinates.
        """
        num_classes = len(self.dataset_meta["classes"])
        for sample in data_samples:
            annotation = extract_sample_annotation(sample)
            self.results.append((annotation, extract_sample_detections(sample, num_classes)))
