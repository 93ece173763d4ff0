"""The correct localization (CorLoc) metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmdet.registry import METRICS

from mmwsl.evaluation.functional.corloc import compute_class_corloc, compute_top_box_hits
from mmwsl.evaluation.functional.eval_map_format import (
    extract_sample_annotation,
    extract_sample_detections,
)
from mmwsl.evaluation.metrics.base_box_metric import BaseBoxMetric


@METRICS.register_module()
class CorLocMetric(BaseBoxMetric):
    """The fraction of a class's images whose top box matches an object, averaged over classes.

    An image counts for a class if it has an object of that class, even one marked as difficult. A
    match with any object of the class is a hit, and an image with no detection is a miss. IoU is
    computed as in `VOCBoxMetric`. Papers report CorLoc on the training images.

    Args:
        iou_thr: The minimum IoU of a hit.
        **kwargs: Arguments of mmengine's `BaseMetric`. The default `prefix` is "corloc".
    """

    default_prefix = "corloc"

    def __init__(self, iou_thr: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.iou_thr = iou_thr

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Store the per-class hits of each image in one batch.

        Args:
            data_batch: The model inputs. Unused.
            data_samples: Samples with `pred_instances` in continuous xyxy coordinates, and
                `gt_instances` and `ignored_instances` in VOC coordinates.
        """
        for sample in data_samples:
            annotation = extract_sample_annotation(sample)
            labels = [*annotation["labels"], *annotation["labels_ignore"]]
            num_classes = max(labels + sample["pred_instances"]["labels"].tolist(), default=0) + 1
            detections = extract_sample_detections(sample, num_classes)
            self.results.append(compute_top_box_hits(detections, annotation, self.iou_thr))

    def compute_metrics(self, results: list[dict[int, bool]]) -> dict[str, float]:
        """Average CorLoc over the classes that occur.

        Args:
            results: The hits of each image, by label.

        Returns:
            `CorLoc` from 0 to 1, or an empty dict if no image counts for any class.
        """
        class_corloc = list(compute_class_corloc(results).values())
        return {"CorLoc": float(np.mean(class_corloc))} if class_corloc else {}
