"""Conversion of images with more than 8 bits per channel to 8 bits.

The conversion is given by *levels*: increasing sample values that are mapped to evenly spaced gray
values from 0 to 255, with linear interpolation between them. `(0, 4095)` suits 12-bit data.
"""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mmwsl.utils.errors import InputError

HIGH_BYTE = "high-byte"  # The conversion of runs that store no levels.
Levels = Sequence[float] | str | None  # None derives the conversion from each image alone.

_SENSOR_BIT_DEPTHS = 8, 10, 12, 14
_SAMPLES_PER_OUTLIER = 1000  # Dead and hot pixels are assumed to be rarer than this.


class ValueRange(NamedTuple):
    """The range of an image's sample values.

    Attributes:
        low: The minimum without the lowest 0.1% of the samples.
        high: The maximum without the highest 0.1% of the samples.
        maximum: The maximum.
    """

    low: float
    high: float
    maximum: float


def measure_value_range(samples: np.ndarray) -> ValueRange:
    """Measure the range of an image's finite sample values.

    Args:
        samples: A numeric array of any shape.

    Returns:
        The range. Outliers are included if all other samples are equal.
    """
    values = samples[np.isfinite(samples)]
    if not values.size:
        return ValueRange(0, 0, 0)
    outlier_count = values.size // _SAMPLES_PER_OUTLIER
    ranks = [0, outlier_count, values.size - 1 - outlier_count, values.size - 1]
    values.partition(ranks)
    minimum, low, high, maximum = values[ranks].tolist()
    return ValueRange(low, high, maximum) if low < high else ValueRange(minimum, maximum, maximum)


def compute_levels(ranges: Sequence[ValueRange]) -> list[float]:
    """Compute one conversion for all images of a dataset, which preserves relative brightness.

    Args:
        ranges: The value range of each image that has more than 8 bits per channel.

    Returns:
        The levels. They span the dataset's values, or the bit depth if the values fill most of it.
        If the median image would not reach mid-gray, its `high` value is a third, middle level.
    """
    black, white = min(r.low for r in ranges), max(r.maximum for r in ranges)
    full_scale = 2 ** max(1, math.ceil(white)).bit_length() - 1
    if black >= 0 and (white - black > full_scale / 2 or white == black):
        black, white = 0, full_scale
    white = white if white > black else black + 1
    middle = statistics.median_low([r.high for r in ranges if r.high > black] or [white])
    return [black, middle, white] if middle < (black + white) / 2 else [black, white]


def check_levels(levels: object) -> None:
    """Validate the levels of a config or a manifest.

    Args:
        levels: The value to validate.

    Raises:
        InputError: If it is not None, "high-byte", or two or more increasing finite numbers.
    """
    is_sequence = (
        isinstance(levels, list | tuple)
        and len(levels) > 1
        and all(isinstance(level, int | float) and math.isfinite(level) for level in levels)
        and all(first < second for first, second in pairwise(levels))
    )
    if not (is_sequence or levels in (None, HIGH_BYTE)):
        raise InputError(
            f"`levels` must be two or more increasing numbers, such as (0, 4095), not {levels!r}"
        )


def convert_to_uint8(samples: np.ndarray, levels: Levels) -> np.ndarray:
    """Convert samples of more than 8 bits to 8 bits.

    Args:
        samples: A uint16, int32 or float32 array.
        levels: The levels. With None, uint16 is scaled from the smallest of 8, 10, 12, 14 and 16
            bits that holds its values. With "high-byte", it is scaled from 16 bits. With either,
            other dtypes are scaled from the image's own range, extended to include 0 and 1.

    Returns:
        A uint8 array of the same shape.
    """
    is_uint16 = samples.dtype.kind == "u"
    if levels is not None and not isinstance(levels, str):
        values = np.arange(2**16) if is_uint16 else np.nan_to_num(samples, nan=levels[0])
        gray = np.rint(np.interp(values, levels, np.linspace(0, 255, len(levels)))).astype(np.uint8)
        return gray[samples] if is_uint16 else gray
    if is_uint16:
        high = math.inf if levels == HIGH_BYTE else measure_value_range(samples).high
        bit_depth = next((depth for depth in _SENSOR_BIT_DEPTHS if high < 2**depth), 16)
        return (samples >> (bit_depth - 8)).clip(max=255).astype(np.uint8)
    samples = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
    low, high = min(samples.min(), 0), max(samples.max(), 1)
    return np.rint((samples - low) / (high - low) * 255).astype(np.uint8)
