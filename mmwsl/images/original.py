"""Access to the untransformed image of a data sample."""

from typing import Any

import cv2
import numpy as np

from mmwsl.images import read_image
from mmwsl.utils.errors import InputError


def get_original_image(results: dict[str, Any]) -> np.ndarray:
    """Get the RGB image of a sample as it was before any transform.

    Args:
        results: A pipeline's result dict or a data sample's metainfo. The image is taken from
            `original_rgb`, otherwise read from `img_path`, otherwise converted from the BGR array
            `img` if no geometric transform has been applied.

    Returns:
        An (H, W, 3) uint8 RGB array.

    Raises:
        InputError: If none of the three sources is available.
    """
    if "original_rgb" in results:
        return results["original_rgb"]
    if results.get("img_path") is not None:
        return read_image(results["img_path"])
    if "img" not in results or "homography_matrix" in results or "scale_factor" in results:
        raise InputError(
            "to compute proposals for an array input, add KeepOriginal after the loading "
            "transform; a smoothing prior also requires 'original_rgb' in the meta_keys of the "
            "last transform"
        )
    return convert_bgr_to_rgb(results["img"])


def convert_bgr_to_rgb(bgr: np.ndarray) -> np.ndarray:
    """Convert a pipeline's BGR image to 8-bit RGB.

    Args:
        bgr: An (H, W, 3) BGR, (H, W, 4) BGRA or (H, W) grayscale array with values from 0 to 255.

    Returns:
        An (H, W, 3) uint8 RGB array.
    """
    return cv2.cvtColor(read_image(bgr.astype(np.uint8, copy=False)), cv2.COLOR_BGR2RGB)
