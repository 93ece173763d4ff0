"""mmdet's COCO metric, adapted to `COCOTagDataset`."""

from collections.abc import Sequence
from typing import Any

from mmdet.datasets.api_wrappers import COCO
from mmdet.evaluation import CocoMetric
from mmdet.registry import METRICS

from mmwsl.evaluation.metrics.base_box_metric import BaseBoxMetric
from mmwsl.utils.text import casefold_name


@METRICS.register_module()
class COCOBoxMetric(BaseBoxMetric, CocoMetric):
    """COCO box AP against the annotation file of a `COCOTagDataset`.

    It accepts the arguments of mmdet's `CocoMetric`. Without `ann_file`, it takes the file from
    the dataset's meta information, so it follows the dataset's `data_root` and `split`.
    """

    _coco_api: Any

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Store the detections of one batch. The first call loads the annotation file.

        Args:
            data_batch: The model inputs. Unused.
            data_samples: Samples with `pred_instances`, `ori_shape` and an `img_id` that converts
                to the integer COCO image ID.
        """
        if self._coco_api is None:
            self._coco_api = COCO(self.dataset_meta["ann_file"])
            category_ids = {
                casefold_name(str(category["name"])): category_id
                for category_id, category in self._coco_api.cats.items()
            }
            classes = self.dataset_meta["classes"]
            self.cat_ids = [category_ids[casefold_name(name)] for name in classes]
        samples = [dict(sample, img_id=int(sample["img_id"])) for sample in data_samples]
        super().process(data_batch, samples)

    def compute_metrics(self, results: list) -> dict[str, float]:
        """Evaluate the processed images, which may be a subset of the annotation file.

        Args:
            results: The (ground truth, prediction) pair of each image.

        Returns:
            The values of `CocoMetric`, such as `bbox_mAP`, from 0 to 1.
        """
        self.img_ids = [ground_truth["img_id"] for ground_truth, _ in results]
        return super().compute_metrics(results)
