"""Superpixels by graph-based segmentation (Felzenszwalb and Huttenlocher, IJCV 2004)."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmwsl.images import read_image
from mmwsl.images.resize import limit_pixel_count, upscale_label_map
from mmwsl.ops.jit import compile_kernel
from mmwsl.utils.validation import check_number

# Color distances are quantized to 1/64 of an intensity level: as uint16, they sort in linear time.
_STEPS_PER_LEVEL = 64
_NO_EDGE = np.iinfo(np.uint16).max


def superpixels(
    image: np.ndarray,
    k: float = 100,
    sigma: float = 0.5,
    min_size: int = 50,
    max_pixels: int = 250_000,
) -> np.ndarray:
    """Segment an image into 4-connected regions of similar color.

    Args:
        image: An (H, W, 3) or (H, W) uint8 array.
        k: The paper's scale parameter, for intensities in [0, 255]. Larger values give larger
            regions.
        sigma: The standard deviation of the Gaussian blur that is applied first, in pixels.
        min_size: A region with fewer pixels is merged into its most similar neighbor.
        max_pixels: A larger image is downscaled to this pixel count before segmentation. The other
            parameters refer to the downscaled image.

    Returns:
        (H, W) int32 labels in [0, S) for S superpixels, numbered in row-major order.

    Raises:
        InputError: If a parameter is out of range.
    """
    downscaled_image = limit_pixel_count(read_image(image), max_pixels)
    [labels] = segment_at_scales(downscaled_image, [k], sigma, min_size)
    return upscale_label_map(labels, image.shape)


def segment_at_scales(
    image: np.ndarray, ks: Sequence[float], sigma: float, min_size: int
) -> list[np.ndarray]:
    """Compute superpixels at several scales, sorting the graph's edges only once.

    Args:
        image: An (H, W, 3) uint8 array in any color space.
        ks: The values of the scale parameter `k` of `superpixels`.
        sigma: The standard deviation of the Gaussian blur that is applied first, in pixels.
        min_size: The minimum area of a superpixel, in pixels.

    Returns:
        One (H, W) int32 label map per value in `ks`.
    """
    for k in ks:
        check_number("k", k)
    check_number("sigma", sigma)
    check_number("min_size", min_size)
    height, width = image.shape[:2]
    weights = _compute_edge_weights(blur_image(image, sigma)).ravel()
    # The `height + width` edges that would leave the image sort last, and are dropped.
    order = np.argsort(weights, kind="stable")[: weights.size - height - width]
    # Edge 2p joins pixel p to its right neighbor, and edge 2p + 1 joins it to the pixel below.
    sources = (order >> 1).astype(np.int32)
    targets = sources + np.where(order & 1, np.int32(width), np.int32(1))
    graph = sources, targets, weights[order], height * width
    return [
        _merge_pixels(*graph, float(k) * _STEPS_PER_LEVEL, int(min_size)).reshape(height, width)
        for k in ks
    ]


def blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian blur.

    Args:
        image: An (H, W, C) array.
        sigma: The standard deviation, in pixels. 0 disables the blur.

    Returns:
        A float32 copy with the same shape.
    """
    image = image.astype(np.float32)
    return cv2.GaussianBlur(image, (0, 0), sigma) if sigma else image


@compile_kernel()
def _compute_edge_weights(image: np.ndarray) -> np.ndarray:
    """Return the (H, W, 2) color distances from each pixel to its right and lower neighbors."""
    height, width, _ = image.shape
    weights = np.full((height, width, 2), _NO_EDGE, np.uint16)
    for dy in range(2):
        dx = 1 - dy
        for y in range(height - dy):
            for x in range(width - dx):
                squared_distance = np.float32(0)
                for channel in range(3):
                    squared_distance += (image[y, x, channel] - image[y + dy, x + dx, channel]) ** 2
                weights[y, x, dy] = int(np.sqrt(squared_distance) * _STEPS_PER_LEVEL + 0.5)
    return weights


@compile_kernel()
def _merge_pixels(
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    pixel_count: int,
    k: float,
    min_size: int,
) -> np.ndarray:
    """Label the pixels by union-find over edges that are sorted by ascending weight."""
    parents = np.arange(pixel_count).astype(np.int32)
    sizes = np.ones(pixel_count, np.int32)
    thresholds = np.full(pixel_count, k, np.float32)
    rejected_edges = []
    for edge in range(len(weights)):
        a, b = _find_root(parents, sources[edge]), _find_root(parents, targets[edge])
        if a == b:
            continue
        if weights[edge] <= min(thresholds[a], thresholds[b]):
            root = _merge_roots(parents, sizes, a, b)
            thresholds[root] = weights[edge] + k / sizes[root]
        else:
            rejected_edges.append(edge)
    for edge in rejected_edges:
        a, b = _find_root(parents, sources[edge]), _find_root(parents, targets[edge])
        if a != b and min(sizes[a], sizes[b]) < min_size:
            _merge_roots(parents, sizes, a, b)

    # A root is the first pixel of its region, so parents are labeled before their children.
    labels = np.empty(pixel_count, np.int32)
    region_count = 0
    for pixel in range(pixel_count):
        if parents[pixel] == pixel:
            labels[pixel] = region_count
            region_count += 1
        else:
            labels[pixel] = labels[parents[pixel]]
    return labels


@compile_kernel(inline="always")
def _find_root(parents: np.ndarray, pixel: int) -> int:
    """Return the root of a pixel's set, with path halving."""
    while parents[pixel] != pixel:
        parents[pixel] = parents[parents[pixel]]
        pixel = parents[pixel]
    return pixel


@compile_kernel(inline="always")
def _merge_roots(parents: np.ndarray, sizes: np.ndarray, a: int, b: int) -> int:
    """Unite two sets under the lower of their roots, and return that root."""
    root, child = min(a, b), max(a, b)
    parents[child] = root
    sizes[root] += sizes[child]
    return root
