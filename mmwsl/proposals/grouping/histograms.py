"""Quantization of pixel color and texture into the bins of region histograms."""

import cv2
import numpy as np

from mmwsl.ops.jit import compile_kernel
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items

COLOR_CONVERSIONS = {
    "hsv": cv2.COLOR_RGB2HSV_FULL,
    "lab": cv2.COLOR_RGB2Lab,
    "ycrcb": cv2.COLOR_RGB2YCrCb,
}
COLOR_BIN_COUNT = 25
_ORIENTATION_BIN_COUNT = 8
_MAGNITUDE_BIN_COUNT = 4
TEXTURE_BIN_COUNT = _ORIENTATION_BIN_COUNT * _MAGNITUDE_BIN_COUNT


def convert_color_space(image: np.ndarray, color_space: str) -> np.ndarray:
    """Convert an RGB image to another color space.

    Args:
        image: An (H, W, 3) uint8 RGB array.
        color_space: `"hsv"`, `"lab"` or `"ycrcb"`.

    Returns:
        An (H, W, 3) uint8 array.

    Raises:
        InputError: If `color_space` is unknown.
    """
    if color_space not in COLOR_CONVERSIONS:
        choices = format_items(list(COLOR_CONVERSIONS))
        raise InputError(f"unknown color space {color_space!r}; choose from {choices}")
    return cv2.cvtColor(image, COLOR_CONVERSIONS[color_space])


def quantize_colors(image: np.ndarray) -> np.ndarray:
    """Quantize each channel uniformly.

    Args:
        image: An (H, W, 3) uint8 array.

    Returns:
        (H, W, 3) uint8 bin indices in [0, `COLOR_BIN_COUNT`).
    """
    return cv2.LUT(image, (np.arange(256) * COLOR_BIN_COUNT // 256).astype(np.uint8))


def quantize_texture(image: np.ndarray) -> np.ndarray:
    """Quantize the orientation and magnitude of each channel's gradient.

    Args:
        image: An (H, W, 3) uint8 array.

    Returns:
        (H, W, 3) uint8 bin indices in [0, `TEXTURE_BIN_COUNT`).
    """
    dx, dy = (cv2.Sobel(image, cv2.CV_16S, *axis).ravel() for axis in ((1, 0), (0, 1)))
    return _quantize_gradients(dx, dy).reshape(image.shape)


@compile_kernel()
def _quantize_gradients(dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    bins = np.empty(len(dx), np.uint8)
    for i in range(len(dx)):
        octant = 4 * (dx[i] < 0) + 2 * (dy[i] < 0) + (abs(dx[i]) < abs(dy[i]))
        # Sobel returns 8 for a slope of one level per pixel: the bin edges are slopes 1, 4 and 16.
        magnitude = abs(dx[i]) + abs(dy[i])
        bins[i] = (
            octant * _MAGNITUDE_BIN_COUNT
            + (magnitude >= 8)
            + (magnitude >= 32)
            + (magnitude >= 128)
        )
    return bins
