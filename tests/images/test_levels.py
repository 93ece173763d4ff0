"""The conversion of a dataset's high-bit-depth images to 8 bits."""

import numpy as np
import pytest

from mmwsl import InputError
from mmwsl.images.levels import check_levels, compute_levels, convert_to_uint8, measure_value_range


def make_ramp(low, high, dtype=np.uint16):
    return np.linspace(low, high, 4096).astype(dtype).reshape(64, 64)


def compute_dataset_levels(images):
    return compute_levels([measure_value_range(image) for image in images])


@pytest.mark.parametrize(
    "images",
    [
        [make_ramp(0, 255), make_ramp(0, 4092)],
        [make_ramp(29000, 29400), make_ramp(29100, 29500)],
        [make_ramp(0, 900), make_ramp(0, 1000), make_ramp(0, 65535)],
        [np.where(make_ramp(0, 4095) == 7, np.uint16(65535), make_ramp(0, 1000))],
        [make_ramp(-1000, 2000, np.int32)],
        [np.where(make_ramp(0, 4095) < 99, np.nan, make_ramp(0, 0.01, np.float32))],
    ],
    ids=["mixed-depths", "offset", "bright-image", "hot-pixel", "signed", "float"],
)
def test_compute_levels_gives_each_image_contrast(images):
    levels = compute_dataset_levels(images)
    check_levels(levels)
    assert min(convert_to_uint8(image, levels).std() for image in images) > 30


def test_compute_levels_dark_image_stays_darker():
    images = [make_ramp(0, 400), make_ramp(9, 3900), make_ramp(9, 4000)]
    levels = compute_dataset_levels(images)
    assert levels == [0, 4095]
    assert [convert_to_uint8(image, levels).max() for image in images] == [25, 243, 249]


@pytest.mark.parametrize("value", [0, 300, -5, np.nan])
def test_compute_levels_constant_image_returns_valid_levels(value):
    black, white = compute_dataset_levels([np.full((4, 4), value, np.float32)])
    assert black < white


@pytest.mark.parametrize("levels", [4095, [1], [2, 1], [0, np.inf], "auto", ["0", "1"]])
def test_check_levels_invalid_value_raises(levels):
    with pytest.raises(InputError, match="`levels` must be"):
        check_levels(levels)
