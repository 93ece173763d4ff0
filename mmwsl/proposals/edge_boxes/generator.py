"""Edge Boxes (Zitnick and Dollar, ECCV 2014): boxes ranked by the contours that they enclose."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from mmwsl.proposals.box_ops import nms_sorted_boxes
from mmwsl.proposals.edge_boxes.box_scorer import build_box_scorer, refine_boxes, score_boxes
from mmwsl.proposals.edge_boxes.edge_groups import group_edges
from mmwsl.proposals.edge_boxes.edge_map import detect_color_edges, thin_edges
from mmwsl.structures.proposals import Proposals
from mmwsl.utils.errors import InputError
from mmwsl.utils.validation import check_count, check_number

EdgeDetector = Callable[[np.ndarray], np.ndarray]

WORKING_PIXELS = 120_000  # The size of the default edge map; the search time grows with it.
MAX_EDGE_MAP_PIXELS = 400_000  # A larger image is downscaled before a custom `edge_map` is called.
REFERENCE_PIXELS = 500 * 375  # Scores are normalized to an image of this size.
MIN_EDGE_STRENGTH = 0.1
MIN_WINDOW_SCORE = 0.003  # Windows with a lower score are not refined.
MIN_WINDOW_SIDE = 4  # In pixels. A smaller window cannot enclose a contour.
WINDOWS_PER_PROPOSAL = 3.5  # Refined windows converge, and NMS then suppresses most of them.
MIN_REFINED_WINDOWS = 7000  # So that a smaller `max_proposals` returns a prefix of the same list.


def generate_edge_boxes(
    image: np.ndarray,
    max_proposals: int = 2000,
    alpha: float = 0.65,
    beta: float = 0.77,
    min_area: float = 0.005,
    max_aspect: float = 4.0,
    edge_map: EdgeDetector | None = None,
) -> Proposals:
    """Generate scored boxes with Edge Boxes.

    Args:
        image: An (H, W, 3) uint8 RGB array.
        max_proposals: The maximum number of boxes. If fewer remain, the whole image is appended
            with a score of 0, unless NMS suppresses it.
        alpha: The IoU of neighboring sliding windows, in [0.1, 0.85]. Higher is denser and slower.
        beta: The NMS threshold. A box is suppressed if its IoU with a better box is greater.
        min_area: The area of the smallest window, as a fraction of the image area.
        max_aspect: The maximum ratio of a window's long side to its short side, in [1, 20].
        edge_map: A function from a uint8 RGB image to its (H, W) edge strengths in [0, 1], thinned
            or not. Its input is downscaled to at most `MAX_EDGE_MAP_PIXELS` pixels. Defaults to
            `detect_color_edges`.

    Returns:
        Boxes in continuous xyxy coordinates with their scores, best first.

    Raises:
        InputError: If a setting is out of range, or `edge_map` returns an invalid array.
    """
    check_count("max_proposals", max_proposals)
    check_number("alpha", alpha, 0.1, 0.85)  # The number of windows grows as (1 - alpha) ** -4.
    check_number("beta", beta, high=1)
    check_number("min_area", min_area, high=1)
    check_number("max_aspect", max_aspect, 1, 20)

    height, width = image.shape[:2]
    if edge_map is None:
        edges = detect_color_edges(_resize_to_pixel_count(image, WORKING_PIXELS))
    else:
        pixel_count = min(height * width, MAX_EDGE_MAP_PIXELS)
        edges = _call_edge_map(edge_map, _resize_to_pixel_count(image, pixel_count))
    strength, normal_angles = thin_edges(edges, MIN_EDGE_STRENGTH)
    scorer = build_box_scorer(strength, group_edges(strength, normal_angles))

    # A score has the dimension length / length ** 1.5, so it decreases as the resolution increases.
    score_factor = (edges.size / REFERENCE_PIXELS) ** 0.25
    min_score = MIN_WINDOW_SCORE / score_factor
    boxes = generate_sliding_windows(edges.shape, alpha, min_area, max_aspect)
    scores = score_boxes(scorer, boxes, min_score)
    selected = np.flatnonzero(scores > min_score)
    selected = selected[np.argsort(-scores[selected], kind="stable")]
    selected = selected[: max(int(WINDOWS_PER_PROPOSAL * max_proposals), MIN_REFINED_WINDOWS)]
    boxes, scores = boxes[selected], scores[selected]
    refine_boxes(scorer, boxes, scores, _compute_relative_stride(alpha))

    # Convert inclusive edge-map coordinates to continuous image coordinates.
    scale_factors = np.tile([width / edges.shape[1], height / edges.shape[0]], 2)
    boxes = np.rint(np.add(boxes, [0, 0, 1, 1]) * scale_factors)
    order = np.argsort(-scores, kind="stable")
    order = order[(boxes[order, 2:] > boxes[order, :2]).all(axis=1)]
    proposals = Proposals(
        np.vstack([boxes[order], [0, 0, width, height]]).astype(np.float32),
        np.append(scores[order] * score_factor, 0).astype(np.float32),
    )
    return proposals[nms_sorted_boxes(proposals.boxes, beta, max_proposals)]


def generate_sliding_windows(
    shape: tuple[int, ...], alpha: float, min_area: float, max_aspect: float
) -> np.ndarray:
    """Enumerate windows over translation, scale and aspect ratio.

    Args:
        shape: The height and width of the edge map.
        alpha: The approximate IoU of windows that are one step apart in any of the three.
        min_area: The area of the smallest window, as a fraction of the map's area.
        max_aspect: The maximum ratio of a window's long side to its short side.

    Returns:
        (N, 4) int32 inclusive xyxy boxes.
    """
    height, width = shape
    # One step in aspect ratio multiplies one side by this factor and divides the other by it.
    aspect_step = (1 + alpha) / (2 * alpha)
    aspect_count = 2 * round(math.log(max_aspect) / math.log(aspect_step**2)) + 1
    width_factors = (
        np.geomspace(max_aspect**-0.5, max_aspect**0.5, aspect_count) if aspect_count > 1 else [1]
    )
    sizes = {(width, height)}
    side = max(math.sqrt(min_area * height * width), MIN_WINDOW_SIDE)
    while side < max(shape):
        for factor in width_factors:
            sizes.add((min(round(side * factor), width), min(round(side / factor), height)))
        side /= math.sqrt(alpha)

    windows = []
    for window_width, window_height in sorted(size for size in sizes if min(size) > 1):
        x = _compute_window_offsets(window_width, width, alpha)
        y = _compute_window_offsets(window_height, height, alpha)[:, None]
        coordinates = np.broadcast_arrays(x, y, x + window_width - 1, y + window_height - 1)
        windows.append(np.stack(coordinates, -1).reshape(-1, 4))
    return np.concatenate(windows) if windows else np.empty((0, 4), np.int32)


def _compute_relative_stride(alpha: float) -> float:
    """Return the translation, as a fraction of a window's side, that gives an IoU of `alpha`."""
    return (1 - alpha) / (1 + alpha)


def _compute_window_offsets(window_side: int, map_side: int, alpha: float) -> np.ndarray:
    """Return evenly spaced window offsets along one axis, including both ends of the map."""
    max_offset = map_side - window_side
    step_count = math.ceil(max_offset / max(window_side * _compute_relative_stride(alpha), 1))
    return (np.arange(step_count + 1) * max_offset // max(step_count, 1)).astype(np.int32)


def _resize_to_pixel_count(image: np.ndarray, pixel_count: int) -> np.ndarray:
    """Upscale or downscale an image to about `pixel_count` pixels, keeping its aspect ratio."""
    scale_factor = math.sqrt(pixel_count / (image.shape[0] * image.shape[1]))
    height, width = (
        min(max(round(side * scale_factor), 1), pixel_count) for side in image.shape[:2]
    )
    interpolation = cv2.INTER_AREA if scale_factor < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=interpolation)


def _call_edge_map(edge_map: EdgeDetector, image: np.ndarray) -> np.ndarray:
    """Call a custom edge detector and validate its output."""
    if not callable(edge_map):
        raise InputError(f"`edge_map` must be a function of an RGB image, not {edge_map!r:.60}")
    edges = np.asarray(edge_map(image))
    if edges.shape != image.shape[:2] or edges.dtype.kind not in "biuf":
        raise InputError(
            f"`edge_map` must return a numeric array of shape {image.shape[:2]}, the size of its "
            f"input; it returned dtype {edges.dtype} and shape {edges.shape}"
        )
    if not (edges.min() >= 0 and edges.max() <= 1):
        raise InputError(
            f"`edge_map` must return strengths in [0, 1]; they span {edges.min()} to {edges.max()}"
        )
    return edges
