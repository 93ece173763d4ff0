"""Ranked segments, based on Multiscale Combinatorial Grouping (Arbelaez et al., CVPR 2014).

Shapes: N segments, S superpixels, E pairs of adjacent superpixels.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from mmwsl.images.resize import limit_pixel_count, upscale_boxes, upscale_label_map
from mmwsl.proposals.box_ops import nms_sorted_boxes
from mmwsl.proposals.grouping.combinations import (
    compute_segment_boxes,
    deduplicate_rows,
    enumerate_connected_unions,
)
from mmwsl.proposals.grouping.hierarchy import Hierarchy, build_hierarchy
from mmwsl.proposals.grouping.histograms import (
    COLOR_BIN_COUNT,
    TEXTURE_BIN_COUNT,
    convert_color_space,
    quantize_colors,
    quantize_texture,
)
from mmwsl.proposals.grouping.mcg_scores import (
    compute_boundary_scores,
    compute_cosine_distance,
    compute_feature_contrast,
    normalize_rows,
)
from mmwsl.proposals.grouping.region_graph import RegionGraph
from mmwsl.proposals.superpixels import blur_image, segment_at_scales
from mmwsl.structures.proposals import Proposals
from mmwsl.utils.validation import check_count, check_list, check_number

# (regions in a cut of a hierarchy, maximum regions per union). Finer cuts allow fewer parts.
HIERARCHY_CUTS = ((10, 4), (20, 3), (40, 3), (80, 2), (160, 2))
# The score factor of a union that is not a node of any hierarchy.
UNION_SCORE_FACTOR = 0.7
# Time and memory are quadratic in the number of superpixels.
MAX_SUPERPIXELS = 2500
# The weights of L, a and b in a gradient. In 8-bit Lab, chroma varies far less than lightness.
LAB_WEIGHTS = (1, 2, 2)


def generate_segments(
    image: np.ndarray,
    max_proposals: int = 2000,
    backbone: str | None = None,
    scales: Sequence[float] = (1, 2, 4),
    k: float = 40,
    sigma: float = 0.5,
    min_size: int = 40,
    nms_iou: float = 0.65,
    max_pixels: int = 200_000,
) -> Proposals:
    """Generate connected segments with their boxes and scores.

    Args:
        image: An (H, W, 3) uint8 RGB array.
        max_proposals: The maximum number of segments.
        backbone: The name of a timm model whose features are also used to group and rank regions.
        scales: The Gaussian sigmas, in pixels, at which contours are detected. One hierarchy is
            built per scale.
        k: The scale parameter of the superpixels. Larger values give larger superpixels.
        sigma: The Gaussian sigma, in pixels, of the blur before superpixel segmentation.
        min_size: The minimum area of a superpixel, in pixels.
        nms_iou: A segment is suppressed if the IoU of its box with a better one's is greater.
        max_pixels: A larger image is downscaled to this pixel count before segmentation.

    Returns:
        Segments with boxes in continuous xyxy coordinates, best first. Scores are normalized so
        that the best segment has 1.

    Raises:
        InputError: If a setting is out of range.
    """
    check_count("max_proposals", max_proposals)
    check_number("nms_iou", nms_iou, high=1)
    check_number("min_size", min_size)
    check_list("scales", scales)
    for scale in scales:
        check_number("each of scales", scale)
    downscaled_image = limit_pixel_count(image, max_pixels)
    lab = convert_color_space(downscaled_image, "lab")
    min_superpixel_size = max(min_size, lab[..., 0].size // MAX_SUPERPIXELS)
    [labels] = segment_at_scales(lab, [k], sigma, min_superpixel_size)
    graph = RegionGraph.from_labels(labels)
    contours = np.array(
        [graph.compute_boundary_means(_compute_contour_map(lab, scale)) for scale in scales]
    )
    mean_contours = contours.mean(axis=0)
    color_bins = quantize_colors(convert_color_space(downscaled_image, "hsv"))
    color_histograms = graph.compute_histograms(color_bins, COLOR_BIN_COUNT)
    texture_histograms = graph.compute_histograms(quantize_texture(lab), TEXTURE_BIN_COUNT)
    histograms = np.hstack([color_histograms, texture_histograms])
    hierarchies = _build_multiscale_hierarchies(graph, contours, histograms)

    if backbone is None:
        members, scores = _enumerate_candidates(graph, hierarchies)
        scores *= compute_boundary_scores(graph, members, mean_contours[:, None])
    else:
        features = _extract_superpixel_features(graph, image, backbone)
        cosine_distances = compute_cosine_distance(*features[graph.pairs.T])
        hierarchies += _build_feature_hierarchies(graph, features, cosine_distances, mean_contours)
        members, scores = _enumerate_candidates(graph, hierarchies)
        boundary_cues = np.column_stack([mean_contours, cosine_distances])
        scores *= compute_boundary_scores(graph, members, boundary_cues)
        scores *= compute_feature_contrast(graph, members, features)

    boxes = upscale_boxes(compute_segment_boxes(members, graph.boxes), labels.shape, image.shape)
    order = np.argsort(-scores, kind="stable")
    keep = order[nms_sorted_boxes(boxes[order], nms_iou, max_proposals)]
    # A uniform image has no contours, so every score is 0. The whole image then gets a score of 1.
    scores = scores / scores.max() if scores.any() else np.ones_like(scores)
    superpixels = upscale_label_map(labels, image.shape)
    return Proposals(boxes[keep], scores[keep].astype(np.float32), superpixels, members[keep])


def _compute_contour_map(lab: np.ndarray, scale: float) -> np.ndarray:
    """Return the (H, W) color gradient, mapped to [0, 1) so that twice its mean gives 0.5."""
    blurred = blur_image(lab, scale) * np.array(LAB_WEIGHTS, np.float32)
    dx, dy = cv2.Sobel(blurred, -1, 1, 0), cv2.Sobel(blurred, -1, 0, 1)
    gradient = np.sqrt((dx * dx + dy * dy) @ np.ones(3, np.float32))
    return gradient / (gradient + 2 * gradient.mean()) if gradient.any() else gradient


def _build_multiscale_hierarchies(
    graph: RegionGraph, contours: np.ndarray, histograms: np.ndarray
) -> list[Hierarchy]:
    """Build one hierarchy per row of `contours`, one without histograms, and one from their mean.

    The size and fill weights are high, so that the parts of a small object merge with each other
    before they merge into a large region.
    """
    hierarchies = [
        build_hierarchy(
            graph, contours=2 * scale_contours, histograms=histograms, size_weight=4, fill_weight=4
        )
        for scale_contours in contours
    ]
    hierarchies.append(
        build_hierarchy(graph, contours=contours.mean(axis=0), size_weight=2, fill_weight=2)
    )
    mean_ultrametric = np.mean(
        [hierarchy.compute_ultrametric(graph.pairs) for hierarchy in hierarchies], axis=0
    )
    hierarchies.append(
        build_hierarchy(graph, contours=mean_ultrametric, size_weight=1, fill_weight=1)
    )
    return hierarchies


def _build_feature_hierarchies(
    graph: RegionGraph, features: np.ndarray, cosine_distances: np.ndarray, contours: np.ndarray
) -> list[Hierarchy]:
    """Build one hierarchy from region features, and one from their distances across boundaries."""
    distances = 2 * np.sqrt(cosine_distances)  # The Euclidean distance between unit vectors.
    return [
        # Ward's criterion scales with area, so at this weight contours only affect small regions.
        build_hierarchy(graph, features=features, contours=0.002 * contours),
        build_hierarchy(graph, contours=distances + contours, size_weight=2, fill_weight=2),
    ]


def _extract_superpixel_features(
    graph: RegionGraph, image: np.ndarray, backbone: str
) -> np.ndarray:
    """Return (S, D) unit vectors: the mean direction of the features in each superpixel."""
    # The import is deferred because it loads torch.
    from mmwsl.proposals.grouping.dense_features import extract_dense_features

    feature_map = extract_dense_features(image, backbone)
    height, width, num_channels = feature_map.shape
    locations = np.arange(height * width).reshape(height, width)
    pixel_locations = upscale_label_map(locations, graph.labels.shape)
    area_fractions = graph.compute_histograms(pixel_locations[..., None], height * width)
    return normalize_rows(area_fractions @ normalize_rows(feature_map.reshape(-1, num_channels)))


def _enumerate_candidates(
    graph: RegionGraph, hierarchies: list[Hierarchy]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, S) members of all nodes and connected unions, and their (N,) score factors."""
    node_members = deduplicate_rows(
        np.concatenate([hierarchy.compute_members() for hierarchy in hierarchies])
    )
    unions = [
        enumerate_connected_unions(hierarchy, graph.pairs, region_count, max_parts)
        for hierarchy in hierarchies
        for region_count, max_parts in HIERARCHY_CUTS
    ]
    members = deduplicate_rows(np.concatenate([node_members, *unions]))
    is_node = np.arange(len(members)) < len(node_members)
    return members, np.where(is_node, 1, UNION_SCORE_FACTOR)
