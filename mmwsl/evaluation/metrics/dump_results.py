"""Saving of detections in the format of mmdet's analysis tools."""

from collections.abc import Sequence
from typing import Any

from mmengine.evaluator import DumpResults

_EXCLUDED_KEYS = ("original_rgb", "pred_sem_seg", "true_mask")


class DumpBoxes(DumpResults):
    """mmengine's `DumpResults` without images and masks.

    Results stay in memory until the evaluation ends, so image-sized fields are excluded. The
    ground-truth boxes are kept, because mmdet's `eval_metric.py` reads them from the file.
    """

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Store the samples of one batch without their image-sized fields.

        Args:
            data_batch: The model inputs. Unused.
            data_samples: Samples with `pred_instances`.
        """
        samples = [
            {key: value for key, value in sample.items() if key not in _EXCLUDED_KEYS}
            for sample in data_samples
        ]
        super().process(data_batch, samples)
