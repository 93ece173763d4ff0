"""The base class of the metrics that evaluate boxes."""

from mmengine.evaluator import BaseMetric

from mmwsl.evaluation.functional.ground_truth import check_ground_truth


class BaseBoxMetric(BaseMetric):
    """A metric that rejects incomplete ground-truth boxes when the runner builds its loop."""

    @BaseMetric.dataset_meta.setter
    def dataset_meta(self, meta: dict) -> None:
        """Check and store the dataset's meta information.

        Args:
            meta: The meta information.
        """
        check_ground_truth(meta, "boxes")
        self._dataset_meta = meta
