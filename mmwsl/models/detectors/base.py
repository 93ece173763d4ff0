"""The interface of a detector whose raw predictions can be averaged before post-processing."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from mmdet.structures import DetDataSample, SampleList
from torch import Tensor

# One image's (R, 4) boxes and (R, C) scores before NMS, then any other tensors to be averaged.
RawPrediction = tuple[Tensor, ...]


def average_raw_predictions(views: Sequence[RawPrediction]) -> RawPrediction:
    """Compute the element-wise mean of each tensor.

    Args:
        views: The raw predictions of one image, with equal shapes.

    Returns:
        One raw prediction.
    """
    return tuple(torch.stack(tensors).mean(dim=0) for tensors in zip(*views))


class RawPredictionDetector(ABC):
    """A detector that separates its forward pass from its post-processing.

    `RegionAverage` merges the results of `predict_raw` over views and models, and then calls
    `postprocess_predictions` once per image.
    """

    @abstractmethod
    def predict_raw(self, inputs: Tensor, samples: SampleList) -> list[RawPrediction]:
        """Compute the tensors that test-time augmentation averages.

        Args:
            inputs: (N, 3, H, W) normalized images.
            samples: N data samples.

        Returns:
            One raw prediction per image. Its coordinate system, and the number of rows of its
                first tensor, must be the same for every view of the image.
        """

    @abstractmethod
    def merge_raw_predictions(self, views: Sequence[RawPrediction]) -> RawPrediction:
        """Merge the raw predictions of several views or models.

        Args:
            views: Results of `predict_raw` for one image.

        Returns:
            One raw prediction.
        """

    @abstractmethod
    def postprocess_predictions(
        self, sample: DetDataSample, raw_prediction: RawPrediction
    ) -> DetDataSample:
        """Convert one image's raw prediction to final predictions.

        Args:
            sample: The image's data sample, which is modified in place.
            raw_prediction: One result of `predict_raw`, or of `merge_raw_predictions`.

        Returns:
            `sample`, with its predictions set.
        """
