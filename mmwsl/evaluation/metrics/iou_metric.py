"""mmseg's IoU metric, adapted to detectors that also predict semantic masks."""

from collections.abc import Sequence
from typing import Any

from mmdet.registry import METRICS
from mmseg.evaluation import IoUMetric

from mmwsl.datasets.gt_masks import read_gt_mask
from mmwsl.evaluation.functional.ground_truth import check_ground_truth
from mmwsl.models.utils.data_samples import get_predicted_mask
from mmwsl.structures.record import BACKGROUND


@METRICS.register_module()
class MaskIoUMetric(IoUMetric):
    """Mean IoU over the classes and the background, on the images that have a ground-truth mask.

    It accepts the arguments of mmseg's `IoUMetric`. The pipeline must list `true_mask` in its
    `meta_keys`. Samples without that key are skipped.
    """

    @IoUMetric.dataset_meta.setter
    def dataset_meta(self, meta: dict) -> None:
        """Check and store the dataset's meta information, with the background as class 0.

        Args:
            meta: Meta information whose `classes` exclude the background.
        """
        check_ground_truth(meta, "masks")
        self._dataset_meta = dict(meta, classes=(BACKGROUND, *meta["classes"]))

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Store the per-class intersection and union of each image in one batch.

        Args:
            data_batch: The model inputs. Unused.
            data_samples: Samples with `pred_sem_seg` at the original image size, and optionally
                `true_mask`.
        """
        for sample in data_samples:
            if "true_mask" in sample:
                masks = dict(
                    gt_sem_seg=dict(data=read_gt_mask(sample["true_mask"])),
                    pred_sem_seg=dict(data=get_predicted_mask(sample["pred_sem_seg"])),
                )
                super().process(data_batch, [dict(sample, **masks)])
            else:
                # mmengine removes the samples that pad a rank by index, so every sample needs
                # an entry.
                self.results.append(())

    def compute_metrics(self, results: list) -> dict[str, float]:
        """Evaluate the images that have a ground-truth mask.

        Args:
            results: The per-class areas of each image, or an empty tuple for a skipped image.

        Returns:
            The values of `IoUMetric`, such as `mIoU`, from 0 to 100, and the number of evaluated
                images as `masks`. Empty if every image was skipped.
        """
        results = [areas for areas in results if areas]
        return dict(super().compute_metrics(results), masks=len(results)) if results else {}
