"""Resizing of images, masks, label maps and boxes."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmwsl.utils.validation import check_number


def compute_limited_size(size: Sequence[int], max_side: int) -> tuple[int, int]:
    """Compute the size of an image after its long side is limited.

    Args:
        size: The (width, height) in pixels.
        max_side: The maximum length of the long side, in pixels.

    Returns:
        The (width, height) with the same aspect ratio, each at least 1. It is never upscaled.
    """
    scale_factor = min(1, max_side / max(size))
    return max(1, round(size[0] * scale_factor)), max(1, round(size[1] * scale_factor))


def limit_long_side(image: np.ndarray, max_side: int) -> np.ndarray:
    """Downscale an image whose long side exceeds a limit, preserving the aspect ratio.

    Args:
        image: An (H, W) or (H, W, C) array.
        max_side: The maximum length of the long side, in pixels.

    Returns:
        A downscaled copy, or `image` itself if it is within the limit.
    """
    if max(image.shape[:2]) <= max_side:
        return image
    height, width = image.shape[:2]
    size = compute_limited_size((width, height), max_side)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def resize_to_grid(image: np.ndarray, long_side: int, stride: int) -> np.ndarray:
    """Resize an image so that its height and width are multiples of a stride.

    Args:
        image: An (H, W) or (H, W, C) array.
        long_side: The target length of the long side before rounding, in pixels.
        stride: The backbone's stride or patch size, in pixels.

    Returns:
        The resized image, with each side rounded to the nearest positive multiple of `stride`.
    """
    scale_factor = long_side / max(image.shape[:2])
    height, width = (
        max(1, round(side * scale_factor / stride)) * stride for side in image.shape[:2]
    )
    interpolation = cv2.INTER_AREA if scale_factor < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=interpolation)


def limit_pixel_count(image: np.ndarray, max_pixels: int) -> np.ndarray:
    """Downscale an image whose pixel count exceeds a limit, preserving the aspect ratio.

    Args:
        image: An (H, W) or (H, W, C) array.
        max_pixels: The maximum value of H * W.

    Returns:
        A downscaled copy, or `image` itself if it is within the limit.

    Raises:
        InputError: If `max_pixels` is not a finite number of at least 1.
    """
    check_number("max_pixels", max_pixels, low=1)
    height, width = image.shape[:2]
    if height * width <= max_pixels:
        return image
    # The second term enforces the limit when the short side is clamped to one pixel.
    scale_factor = min((max_pixels / (height * width)) ** 0.5, max_pixels / max(height, width))
    size = max(1, int(width * scale_factor)), max(1, int(height * scale_factor))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def upscale_label_map(labels: np.ndarray, target_shape: Sequence[int]) -> np.ndarray:
    """Upscale a label map from the resolution of `limit_pixel_count` to the original resolution.

    Args:
        labels: An (h, w) integer label map.
        target_shape: The shape of the original image, (H, W) or (H, W, C).

    Returns:
        An (H, W) label map in which rows and columns are repeated.
    """
    row_repeats = np.diff(_compute_pixel_edges(labels.shape[0], target_shape[0]))
    column_repeats = np.diff(_compute_pixel_edges(labels.shape[1], target_shape[1]))
    return labels.repeat(column_repeats, axis=1).repeat(row_repeats, axis=0)


def upscale_boxes(
    boxes: np.ndarray, source_shape: Sequence[int], target_shape: Sequence[int]
) -> np.ndarray:
    """Upscale boxes from the resolution of `limit_pixel_count` to the original resolution.

    The rounding matches `upscale_label_map`, so a region's tight bounding box remains tight.

    Args:
        boxes: (N, 4) integer boxes in continuous xyxy coordinates of the downscaled image.
        source_shape: The shape of the downscaled image, (h, w) or (h, w, C).
        target_shape: The shape of the original image, (H, W) or (H, W, C).

    Returns:
        (N, 4) float32 boxes in continuous xyxy coordinates of the original image.
    """
    upscaled = np.empty(boxes.shape, np.float32)
    upscaled[:, 0::2] = _compute_pixel_edges(source_shape[1], target_shape[1])[boxes[:, 0::2]]
    upscaled[:, 1::2] = _compute_pixel_edges(source_shape[0], target_shape[0])[boxes[:, 1::2]]
    return upscaled


def resize_mask(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize a mask with nearest-neighbor interpolation.

    Args:
        mask: An (H, W) array of class indices from 0 to 65,535.
        size: The target (width, height) in pixels.

    Returns:
        A (height, width) array: uint8 if `mask` is uint8, otherwise uint16.
    """
    mask = mask if mask.dtype == np.uint8 else mask.astype(np.uint16)
    return cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)


def _compute_pixel_edges(source_length: int, target_length: int) -> np.ndarray:
    """Map the `source_length + 1` pixel boundaries of one axis to integer target coordinates."""
    return np.linspace(0, target_length, source_length + 1).round().astype(np.intp)
