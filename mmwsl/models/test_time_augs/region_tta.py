"""Test-time averaging of region scores over views and over checkpoints."""

from collections.abc import Sequence
from typing import Any

from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.model import BaseTTAModel
from torch import Tensor, nn

from mmwsl.models.detectors.base import (
    RawPrediction,
    RawPredictionDetector,
    average_raw_predictions,
)
from mmwsl.models.utils.data_samples import map_boxes_to_original
from mmwsl.utils.errors import InputError


@MODELS.register_module()
class RegionAverage(BaseTTAModel):
    """A test-time wrapper that averages the box and the scores of each proposal before NMS.

    Args:
        module: The detector or its config: a FastRCNN with a `BaseWeakRoIHead` such as
            `WSDDNRoIHead`, or a `MaskSeededDetector`, whose masks and tags are also averaged.
        ensemble: Further trained detectors of the same type, which are included in the average.
    """

    def __init__(self, module: dict | nn.Module, ensemble: Sequence[nn.Module] = ()) -> None:
        super().__init__(module)
        self.ensemble = nn.ModuleList(ensemble)

    def test_step(self, data: dict[str, Any]) -> SampleList:
        """Run every model on every view of a batch, and post-process the mean prediction.

        Args:
            data: The `inputs` and `data_samples` of a batch of N images. After `TestTimeAug`, each
                of the two is a list with one batch per view.

        Returns:
            The N data samples of the first view, with predictions in the coordinate system of the
                original image.
        """
        views = [data]
        if isinstance(data["data_samples"][0], Sequence):
            views = [dict(zip(data, values)) for values in zip(*data.values())]
        views = [self.module.data_preprocessor(view, False) for view in views]
        models = (self.module, *self.ensemble)
        per_view_predictions = [_predict_raw(model, **view) for model in models for view in views]
        mean_predictions = self.merge_preds(list(zip(*per_view_predictions)))
        samples = views[0]["data_samples"]
        if isinstance(self.module, RawPredictionDetector):
            return [
                self.module.postprocess_predictions(sample, prediction)
                for sample, prediction in zip(samples, mean_predictions)
            ]
        detections = [
            self.module.roi_head.select_detections(boxes, scores)
            for boxes, scores in mean_predictions
        ]
        return self.module.add_pred_to_datasample(samples, detections)

    def merge_preds(self, predictions: Sequence[Sequence[RawPrediction]]) -> list[RawPrediction]:
        """Average the raw predictions of each image.

        Args:
            predictions: Per image, one raw prediction per view and model. Each starts with (R, 4)
                boxes and (R, C) scores.

        Returns:
            One raw prediction per image.

        Raises:
            InputError: If the views of an image have different numbers of proposals.
        """
        if any(len({len(view[0]) for view in views}) > 1 for views in predictions):
            raise InputError(
                "every test view must keep every proposal: tta_pipeline may resize and flip, but "
                "not crop"
            )
        if isinstance(self.module, RawPredictionDetector):
            return list(map(self.module.merge_raw_predictions, predictions))
        return list(map(average_raw_predictions, predictions))


def _predict_raw(model: Any, inputs: Tensor, data_samples: SampleList) -> list[RawPrediction]:
    """Return the raw predictions of a `RawPredictionDetector` or of mmdet's FastRCNN."""
    if isinstance(model, RawPredictionDetector):
        return model.predict_raw(inputs, data_samples)
    proposals = [sample.proposals for sample in data_samples]
    region_predictions = model.roi_head.predict_region_scores(model.extract_feat(inputs), proposals)
    return [
        (map_boxes_to_original(boxes, sample), scores)
        for (boxes, scores), sample in zip(region_predictions, data_samples)
    ]
