"""The average precision (AP) metric for image-level tags."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.registry import METRICS

from mmwsl.evaluation.functional.average_precision import compute_tag_average_precision


@METRICS.register_module()
class TagAPMetric(BaseMetric):
    """The AP of predicted tags, averaged over classes.

    It accepts the arguments of mmengine's `BaseMetric`. The default `prefix` is "tags".
    """

    default_prefix = "tags"

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Store the predicted and ground-truth tags of one batch.

        Args:
            data_batch: The model inputs. Unused.
            data_samples: Samples with (C,) `pred_tags` scores and (C,) ground-truth `tags`: 1 for
                present, 0 for absent and -1 for ignored.
        """
        for sample in data_samples:
            self.results.append((sample["pred_tags"].cpu().numpy(), sample["tags"]))

    def compute_metrics(self, results: list) -> dict[str, float]:
        """Average AP over the classes that have both positive and negative images.

        Args:
            results: The (scores, ground-truth tags) pair of each image.

        Returns:
            `AP` from 0 to 1, or an empty dict if no class can be evaluated.
        """
        scores, gt_tags = zip(*results)
        # A segmentation dataset lists the background first, and it has no tag.
        classes = (self.dataset_meta or {}).get("classes", ())[-len(gt_tags[0]) :]
        class_aps = compute_tag_average_precision(np.stack(scores), np.stack(gt_tags), classes)
        return {} if np.isnan(class_aps).all() else dict(AP=float(np.nanmean(class_aps)))
