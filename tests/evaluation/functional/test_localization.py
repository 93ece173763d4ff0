from pathlib import Path

import numpy as np
import pytest

from mmwsl.evaluation.functional.localization import (
    LocalizationCheck,
    MaskStatistics,
    describe_localization_problem,
)
from mmwsl.structures.prediction import Prediction
from mmwsl.structures.record import Instance, Record


def draw_mask(rows, columns):
    mask = np.zeros((10, 10), np.uint8)
    mask[rows, columns] = 1
    return mask


OBJECT = draw_mask(slice(2, 6), slice(2, 7))


def measure_masks(*masks, box=(2, 2, 6, 5)):
    check = LocalizationCheck(("cat", "dog"))
    detections = np.array([box], np.float32), np.ones(1), np.zeros(1, int)
    for mask in masks:
        prediction = Prediction(
            check.classes, (10, 10), np.ones(2), *detections, mask, foreground=np.float32(OBJECT)
        )
        check.add_image(Record("a", Path("a.jpg"), (Instance("cat"),)), prediction)
    return check.compute_statistics()


def test_statistics_are_medians_over_tagged_images():
    statistics = measure_masks(OBJECT, 1 - OBJECT, OBJECT)
    assert statistics == dict(cat=MaskStatistics(0.2, 0, 1, 1))
    assert describe_localization_problem(statistics["cat"]) is None


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (1 - OBJECT, "fill 80% of the image"),
        (1 - draw_mask(slice(1, 9), slice(1, 9)), "100% of the image's border"),
        (draw_mask(slice(7, 9), slice(1, 9)), "foreground prior sees background"),
        (draw_mask(slice(2, 6, 2), slice(2, 7, 3)), "only 20% of its top box"),
        (np.zeros((10, 10), np.uint8), "only 0% of its top box"),
    ],
)
def test_describe_problem_names_failure(mask, message):
    assert message in describe_localization_problem(measure_masks(mask)["cat"])
