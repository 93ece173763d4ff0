"""The Edge Boxes score: the magnitude of the contours that a box wholly encloses.

See Zitnick and Dollar, "Edge Boxes" (ECCV 2014). Boxes in this module are inclusive integer xyxy
coordinates, and a contour that touches a box's outermost pixels is not enclosed.

Shapes: G edge groups, N boxes.
"""

from typing import NamedTuple

import cv2
import numpy as np

from mmwsl.ops.jit import compile_kernel
from mmwsl.proposals.edge_boxes.edge_groups import MIN_AFFINITY, EdgeGroups


class RunIndex(NamedTuple):
    """A run-length index of the edge groups along the rows of a label map.

    Attributes:
        groups: The group of each run of equal labels, in row-major order.
        started_counts: (H, W) the number of runs that start at or before each pixel.
        ended_counts: (H, W) the number of runs that end before each pixel.
    """

    groups: np.ndarray
    started_counts: np.ndarray
    ended_counts: np.ndarray


class BoxScorer(NamedTuple):
    """The lookup tables of one image, and work buffers, which make it unsafe across threads.

    Attributes:
        groups: The image's edge groups.
        row_runs: The run index of the label map.
        column_runs: The run index of the transposed label map.
        magnitude_integral: The integral image of the group magnitudes, each at its anchor pixel.
        edge_integral: The integral image of the edge strength.
        border_affinities: (G,) buffer for the affinity of each group's best path to the border of
            the box. It is all zeros between calls.
        visited: Buffer for the groups whose border affinity is set.
        stack: Buffer for the groups that have yet to propagate their border affinity.
    """

    groups: EdgeGroups
    row_runs: RunIndex
    column_runs: RunIndex
    magnitude_integral: np.ndarray
    edge_integral: np.ndarray
    border_affinities: np.ndarray
    visited: np.ndarray
    stack: np.ndarray


def build_box_scorer(strength: np.ndarray, groups: EdgeGroups) -> BoxScorer:
    """Build the lookup tables for scoring boxes on one image.

    Args:
        strength: The (H, W) float32 strength map from `thin_edges`.
        groups: The edge groups of that map.

    Returns:
        The scorer for `score_boxes` and `refine_boxes`.
    """
    anchor_magnitudes = np.zeros_like(strength)
    anchor_magnitudes[groups.anchors[:, 1], groups.anchors[:, 0]] = groups.magnitudes
    group_count = len(groups.magnitudes)
    return BoxScorer(
        groups=groups,
        row_runs=RunIndex(*_index_runs(groups.labels)),
        column_runs=RunIndex(*_index_runs(cv2.transpose(groups.labels))),
        magnitude_integral=cv2.integral(anchor_magnitudes, sdepth=cv2.CV_64F),
        edge_integral=cv2.integral(strength, sdepth=cv2.CV_64F),
        border_affinities=np.zeros(group_count, np.float32),
        visited=np.empty(group_count + 1, np.uint32),
        # A path never visits a group twice, so each link is on the stack at most once.
        stack=np.empty(group_count + len(groups.neighbors) + 1, np.uint32),
    )


@compile_kernel()
def _index_runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute the fields of a `RunIndex`."""
    groups = np.empty(labels.size, np.uint32)
    started_counts = np.empty(labels.shape, np.uint32)
    ended_counts = np.empty(labels.shape, np.uint32)
    run_count = 0
    for y in range(labels.shape[0]):
        previous_label = -1
        for x in range(labels.shape[1]):
            label = labels[y, x]
            if label >= 0 and label != previous_label:
                groups[run_count] = label
                run_count += 1
            started_counts[y, x] = run_count
            ended_counts[y, x] = run_count - (label >= 0)
            previous_label = label
    return groups[:run_count], started_counts, ended_counts


@compile_kernel(inline="always")
def _sum_box(integral: np.ndarray, x1: int, y1: int, x2: int, y2: int) -> float:
    return integral[y2 + 1, x2 + 1] - integral[y1, x2 + 1] - integral[y2 + 1, x1] + integral[y1, x1]


@compile_kernel(inline="always")
def _is_anchor_inside(groups: EdgeGroups, group: int, x1: int, y1: int, x2: int, y2: int) -> bool:
    x, y = groups.anchors[group, 0], groups.anchors[group, 1]
    return (x1 <= x) & (x <= x2) & (y1 <= y) & (y <= y2)


# The function allocates nothing, so reference counting (_nrt) of the scorer's arrays is disabled.
@compile_kernel(_nrt=False)
def score_box(scorer: BoxScorer, x1: int, y1: int, x2: int, y2: int, min_score: float) -> float:
    """Compute the Edge Boxes score of one box.

    Args:
        scorer: The lookup tables of the image.
        x1: The first column of the box.
        y1: The first row of the box.
        x2: The last column of the box, inclusive.
        y2: The last row of the box, inclusive.
        min_score: A lower bound. The computation stops as soon as the score cannot exceed it.

    Returns:
        The maximum of the score and `min_score`.
    """
    width, height = x2 - x1, y2 - y1
    mean_side = (width + height) / 2
    # The paper's exponent kappa = 1.5 offsets the larger number of edges in large boxes.
    normalizer = mean_side * np.sqrt(mean_side)
    # Edges in the center of a box are weak evidence of an object's outline, and are subtracted.
    dx, dy = width // 4, height // 4
    magnitude = _sum_box(scorer.magnitude_integral, x1, y1, x2, y2)
    magnitude -= _sum_box(scorer.edge_integral, x1 + dx, y1 + dy, x2 - dx, y2 - dy)
    min_magnitude = min_score * normalizer
    if magnitude <= min_magnitude:
        return min_score

    # Groups that cross the border contribute nothing.
    groups, border_affinities = scorer.groups, scorer.border_affinities
    visited, stack = scorer.visited, scorer.stack
    visited_count = 0
    for runs, line, first, last in (
        (scorer.row_runs, y1, x1, x2),
        (scorer.row_runs, y2, x1, x2),
        (scorer.column_runs, x1, y1, y2),
        (scorer.column_runs, x2, y1, y2),
    ):
        for run in range(runs.ended_counts[line, first], runs.started_counts[line, last]):
            group = runs.groups[run]
            is_new = border_affinities[group] == 0
            is_counted = is_new & _is_anchor_inside(groups, group, x1, y1, x2, y2)
            magnitude -= groups.magnitudes[group] * is_counted
            border_affinities[group] = 1
            visited[visited_count] = stack[visited_count] = group
            visited_count += is_new

    # An enclosed group loses a fraction of its magnitude: its path affinity to a crossing group.
    stack_size = visited_count
    while stack_size and magnitude > min_magnitude:
        stack_size -= 1
        group = stack[stack_size]
        for link in range(groups.link_offsets[group], groups.link_offsets[group + 1]):
            neighbor = groups.neighbors[link]
            affinity = border_affinities[group] * groups.affinities[link]
            is_inside = _is_anchor_inside(groups, neighbor, x1, y1, x2, y2)
            if is_inside & (affinity > border_affinities[neighbor]) & (affinity >= MIN_AFFINITY):
                magnitude -= groups.magnitudes[neighbor] * (affinity - border_affinities[neighbor])
                visited[visited_count] = stack[stack_size] = neighbor
                visited_count += border_affinities[neighbor] == 0
                stack_size += 1
                border_affinities[neighbor] = affinity
    for index in range(visited_count):
        border_affinities[visited[index]] = 0
    return max(magnitude / normalizer, min_score)


@compile_kernel()
def score_boxes(scorer: BoxScorer, boxes: np.ndarray, min_score: float) -> np.ndarray:
    """Apply `score_box` to each box.

    Args:
        scorer: The lookup tables of the image.
        boxes: (N, 4) inclusive integer xyxy boxes.
        min_score: The lower bound of the scores.

    Returns:
        (N,) float64 scores.
    """
    scores = np.empty(len(boxes))
    for i in range(len(boxes)):
        scores[i] = score_box(scorer, boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3], min_score)
    return scores


@compile_kernel()
def refine_boxes(
    scorer: BoxScorer, boxes: np.ndarray, scores: np.ndarray, relative_stride: float
) -> None:
    """Greedily move each side of each box while that increases its score.

    Args:
        scorer: The lookup tables of the image.
        boxes: (N, 4) inclusive integer xyxy boxes, updated in place.
        scores: (N,) their scores, updated in place.
        relative_stride: The sliding-window stride, as a fraction of a box's side. The first step
            is half of that stride, and the step is halved until it is below one pixel.
    """
    height, width = scorer.groups.labels.shape
    for i, box in enumerate(boxes):
        step_x = (box[2] - box[0]) * relative_stride / 2
        step_y = (box[3] - box[1]) * relative_stride / 2
        while max(step_x, step_y) >= 1:
            for side in range(4):
                step, max_coordinate = (step_y, height - 1) if side % 2 else (step_x, width - 1)
                start = box[side]
                for sign in (-1, 1):
                    box[side] = min(max(start + sign * max(int(step), 1), 0), max_coordinate)
                    if box[side] != start and box[0] < box[2] and box[1] < box[3]:
                        score = score_box(scorer, box[0], box[1], box[2], box[3], scores[i])
                        if score > scores[i]:
                            scores[i] = score
                            break
                    box[side] = start
            step_x, step_y = step_x / 2, step_y / 2
