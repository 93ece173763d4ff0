"""Selective Search (Uijlings, van de Sande, Gevers and Smeulders, IJCV 2013)."""

from collections.abc import Iterator, Sequence

import numpy as np

from mmwsl.images.resize import limit_pixel_count, upscale_boxes
from mmwsl.proposals.box_ops import nms_sorted_boxes
from mmwsl.proposals.grouping.hierarchy import Hierarchy, build_hierarchy
from mmwsl.proposals.grouping.histograms import (
    COLOR_BIN_COUNT,
    TEXTURE_BIN_COUNT,
    convert_color_space,
    quantize_colors,
    quantize_texture,
)
from mmwsl.proposals.grouping.region_graph import RegionGraph
from mmwsl.proposals.superpixels import segment_at_scales
from mmwsl.structures.proposals import Proposals
from mmwsl.utils.validation import check_count, check_list, check_number


def run_selective_search(
    image: np.ndarray,
    max_proposals: int = 2000,
    colour_spaces: Sequence[str] = ("hsv", "lab"),
    ks: Sequence[float] = (100, 200, 300),
    sigma: float = 0.5,
    min_size: int = 50,
    nms_iou: float = 0.9,
    max_pixels: int = 125_000,
) -> Proposals:
    """Generate the bounding boxes of the regions in several grouping hierarchies.

    Args:
        image: An (H, W, 3) uint8 RGB array.
        max_proposals: The maximum number of boxes.
        colour_spaces: One or more of `"hsv"`, `"lab"` and `"ycrcb"`.
        ks: The scale parameters of the superpixels. Each color space is segmented at each scale.
        sigma: The Gaussian sigma, in pixels, of the blur before superpixel segmentation.
        min_size: The minimum area of a superpixel, in pixels.
        nms_iou: A box is suppressed if its IoU with a better box is greater.
        max_pixels: A larger image is downscaled to this pixel count before the search.

    Returns:
        Boxes in continuous xyxy coordinates, best first. A score is `1 / rank`, so it only encodes
        the order.

    Raises:
        InputError: If a setting is out of range.
    """
    check_count("max_proposals", max_proposals)
    check_number("nms_iou", nms_iou, high=1)
    check_list("colour_spaces", colour_spaces)
    check_list("ks", ks)
    downscaled_image = limit_pixel_count(image, max_pixels)
    hierarchies: list[Hierarchy] = []
    for color_space in colour_spaces:
        converted_image = convert_color_space(downscaled_image, color_space)
        hierarchies += _build_hierarchies(converted_image, ks, sigma, min_size)
    # Interleave the hierarchies round-robin, each from its last merge to its first.
    boxes = np.concatenate([hierarchy.boxes[::-1] for hierarchy in hierarchies])
    ranks = np.concatenate([np.arange(len(hierarchy.boxes)) for hierarchy in hierarchies])
    boxes = boxes[np.argsort(ranks, kind="stable")]
    boxes = boxes[nms_sorted_boxes(boxes, nms_iou, max_proposals)]
    boxes = upscale_boxes(boxes, downscaled_image.shape, image.shape)
    return Proposals(boxes, 1 / np.arange(1, len(boxes) + 1, dtype=np.float32))


def _build_hierarchies(
    image: np.ndarray, ks: Sequence[float], sigma: float, min_size: int
) -> Iterator[Hierarchy]:
    """Yield the hierarchies of the paper's two fast-mode strategies, for each scale in `ks`."""
    color_bins, texture_bins = quantize_colors(image), quantize_texture(image)
    for labels in segment_at_scales(image, ks, sigma, min_size):
        graph = RegionGraph.from_labels(labels)
        color_histograms = graph.compute_histograms(color_bins, COLOR_BIN_COUNT)
        texture_histograms = graph.compute_histograms(texture_bins, TEXTURE_BIN_COUNT)
        for histograms in (np.hstack([color_histograms, texture_histograms]), texture_histograms):
            # Twice the paper's size and fill weights give tighter boxes.
            yield build_hierarchy(graph, histograms=histograms, size_weight=2, fill_weight=2)
