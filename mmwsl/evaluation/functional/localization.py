"""A check of localization that needs no boxes: the shape of each class's predicted masks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import cv2
import numpy as np

from mmwsl.structures.prediction import Prediction
from mmwsl.structures.prediction_filters import get_tag_indices
from mmwsl.structures.record import Record

_MAX_AREA_FRACTION = 0.6
_MAX_BORDER_FRACTION = 0.5
_MIN_BOX_COVERAGE = 0.35
_CONTEXT_ADVICE = "Add images of the same scenes without it."


@dataclass(frozen=True)
class MaskStatistics:
    """Measures of one class's prediction, or their medians over the images with its tag.

    Attributes:
        area_fraction: The fraction of the image that the mask covers.
        border_fraction: The fraction of the image's border pixels that the mask covers.
        prior_contrast: The mean foreground prior inside the mask, minus that of the background.
            NaN without a prior, or if either region is empty.
        box_coverage: The fraction of the class's top box that the mask covers. NaN without a box.
    """

    area_fraction: float
    border_fraction: float
    prior_contrast: float
    box_coverage: float


class LocalizationCheck:
    """Collects the statistics of each class on the images that have its tag.

    Args:
        classes: The class names in label order.
    """

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = classes
        self._samples: dict[int, list[tuple[float, ...]]] = defaultdict(list)

    def add_image(self, record: Record, prediction: Prediction) -> None:
        """Measure the prediction of each tagged class. A prediction without a mask is skipped.

        Args:
            record: The image, with its tags.
            prediction: Its prediction. The mask may have any resolution.
        """
        if prediction.mask is not None:
            for label in get_tag_indices(record, self.classes):
                statistics = _measure_class(prediction, prediction.mask, label)
                self._samples[label].append(astuple(statistics))

    def compute_statistics(self) -> dict[str, MaskStatistics]:
        """Compute the median statistics.

        Returns:
            The statistics of each class that was on an image, by name, in label order.
        """
        medians = {
            label: np.ma.median(np.ma.masked_invalid(rows), axis=0).filled(np.nan).tolist()
            for label, rows in sorted(self._samples.items())
        }
        return {self.classes[label]: MaskStatistics(*row) for label, row in medians.items()}


def describe_localization_problem(statistics: MaskStatistics) -> str | None:
    """Describe why a class is probably not localized, and what would help.

    Args:
        statistics: The class's median statistics.

    Returns:
        The message, or None if the statistics are those of an object.
    """
    if statistics.area_fraction > _MAX_AREA_FRACTION:
        return f"its masks fill {statistics.area_fraction:.0%} of the image. {_CONTEXT_ADVICE}"
    if statistics.border_fraction > _MAX_BORDER_FRACTION:
        return (
            f"its masks cover {statistics.border_fraction:.0%} of the image's border, as a "
            f"background does. {_CONTEXT_ADVICE}"
        )
    if statistics.prior_contrast < 0:
        return f"its masks lie where the foreground prior sees background. {_CONTEXT_ADVICE}"
    if statistics.box_coverage < _MIN_BOX_COVERAGE:
        return (
            f"its masks cover only {statistics.box_coverage:.0%} of its top box, so they are "
            "scattered or missing. Add images with and without it, or try another input size."
        )
    return None


def _measure_class(prediction: Prediction, mask: np.ndarray, label: int) -> MaskStatistics:
    """Compute the statistics of class `label` in one image."""
    region, background = mask == label + 1, mask == 0
    border = np.concatenate([region[0], region[-1], region[:, 0], region[:, -1]])
    prior_contrast = box_coverage = np.nan
    if prediction.foreground is not None and region.any() and background.any():
        prior = cv2.resize(prediction.foreground, mask.shape[::-1])
        prior_contrast = prior[region].mean() - prior[background].mean()
    if prediction.boxes is not None and len(boxes := prediction.boxes[prediction.labels == label]):
        x1, y1, x2, y2 = (boxes[0] * mask.shape[1] / prediction.size[0]).round().astype(int)
        window = region[y1 : y2 + 1, x1 : x2 + 1]
        box_coverage = window.sum() / max(window.size, 1)
    return MaskStatistics(region.mean(), border.mean(), prior_contrast, box_coverage)
