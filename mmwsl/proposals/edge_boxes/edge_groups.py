"""Edge groups, which are nearly straight contour fragments, and the affinities between them.

See Zitnick and Dollar, "Edge Boxes" (ECCV 2014).

Shapes: G edge groups, L directed links between them.
"""

import math
from typing import NamedTuple

import numpy as np

from mmwsl.ops.jit import compile_kernel

# A group ends when its orientation changes sum to a right angle, minus float32 rounding error.
MAX_ANGLE_SUM = math.pi / 2 - 1e-6
MIN_GROUP_MAGNITUDE = 0.5  # The pixels of a weaker group are reassigned to adjacent groups.
AFFINITY_RADIUS = 2  # Groups that are more pixels apart have no affinity.
GAMMA = 2  # The exponent of the affinity: larger values penalize orientation changes more.
MIN_AFFINITY = 0.05  # Lower affinities count as 0, both between neighbors and along a path.


class EdgeGroups(NamedTuple):
    """The edge groups of one image, with their affinities as a CSR matrix.

    Attributes:
        labels: (H, W) int32 group of each pixel, or -1.
        magnitudes: (G,) float32 sum of the edge strengths of each group's pixels.
        anchors: (G, 2) int32 x and y of one pixel of each group.
        link_offsets: (G + 1,) uint32. The links of group g are those from `link_offsets[g]` up to
            `link_offsets[g + 1]`.
        neighbors: (L,) uint32 target group of each link.
        affinities: (L,) float32 affinity of each link.
    """

    labels: np.ndarray
    magnitudes: np.ndarray
    anchors: np.ndarray
    link_offsets: np.ndarray
    neighbors: np.ndarray
    affinities: np.ndarray


def group_edges(strength: np.ndarray, normal_angles: np.ndarray) -> EdgeGroups:
    """Group edge pixels and compute the affinities between nearby groups.

    Args:
        strength: The (H, W) float32 strength map from `thin_edges`.
        normal_angles: The (H, W) float32 orientation map from `thin_edges`, in radians.

    Returns:
        The groups and their links.
    """
    labels = _grow_groups(strength, normal_angles)
    _reassign_weak_groups(labels, strength, normal_angles)
    y, x = np.nonzero(labels >= 0)
    _, first_pixels, pixel_groups = np.unique(labels[y, x], return_index=True, return_inverse=True)
    labels[y, x] = pixel_groups
    weights, angles = strength[y, x], normal_angles[y, x]

    magnitudes, sum_x, sum_y, sum_cos, sum_sin = (
        np.bincount(pixel_groups, weights * values)
        for values in (1, x, y, np.cos(2 * angles), np.sin(2 * angles))
    )
    center_x, center_y = sum_x / magnitudes, sum_y / magnitudes
    tangents = np.arctan2(sum_sin, sum_cos) / 2 + math.pi / 2

    sources, targets = _find_nearby_pairs(labels, x, y)
    link_angles = np.arctan2(
        center_y[targets] - center_y[sources], center_x[targets] - center_x[sources]
    )
    alignment = np.cos(tangents[sources] - link_angles) * np.cos(tangents[targets] - link_angles)
    affinities = np.abs(alignment) ** GAMMA
    is_linked = affinities >= MIN_AFFINITY
    link_offsets = np.searchsorted(sources[is_linked], np.arange(len(magnitudes) + 1))
    return EdgeGroups(
        labels=labels,
        magnitudes=magnitudes.astype(np.float32),
        anchors=np.stack([x[first_pixels], y[first_pixels]], axis=1).astype(np.int32),
        link_offsets=link_offsets.astype(np.uint32),
        neighbors=targets[is_linked].astype(np.uint32),
        affinities=affinities[is_linked].astype(np.float32),
    )


def _find_nearby_pairs(labels: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the sorted pairs of groups within `AFFINITY_RADIUS` pixels, in both directions."""
    padded_labels = np.pad(labels, AFFINITY_RADIUS, constant_values=-1)
    window_size = 2 * AFFINITY_RADIUS + 1
    dy, dx = np.indices((window_size, window_size)).reshape(2, -1, 1)
    width = padded_labels.shape[1]
    targets = padded_labels.take((y * width + x) + (dy * width + dx))
    sources = np.broadcast_to(labels[y, x], targets.shape)
    is_pair = (targets >= 0) & (targets != sources)
    pair_codes = np.sort(sources[is_pair].astype(np.int64) * labels.size + targets[is_pair])
    unique_codes = pair_codes[np.diff(pair_codes, prepend=-1) > 0]
    return np.divmod(unique_codes, labels.size)


@compile_kernel()
def _compute_angle_difference(a: float, b: float) -> float:
    """Return the angle between two undirected lines whose orientations are in [0, pi]."""
    return min(abs(a - b), math.pi - abs(a - b))


@compile_kernel()
def _grow_groups(strength: np.ndarray, normal_angles: np.ndarray) -> np.ndarray:
    """Label 8-connected edge pixels, greedily adding the one with the smallest angle difference."""
    labels = np.full(strength.shape, -1, np.int32)
    queued_by_group = labels.copy()
    frontier = [(0.0, 0, 0)]  # (angle difference, y, x); this item only sets the type for numba.
    group = 0
    for seed_y, seed_x in zip(*np.nonzero(strength)):
        if labels[seed_y, seed_x] >= 0:
            continue
        frontier.clear()
        frontier.append((0.0, seed_y, seed_x))
        angle_sum = 0.0
        while frontier:
            difference, y, x = frontier.pop(frontier.index(min(frontier)))
            angle_sum += difference
            if angle_sum >= MAX_ANGLE_SUM:
                break
            labels[y, x] = group
            for v in range(y - 1, y + 2):
                for u in range(x - 1, x + 2):
                    if strength[v, u] > 0 and labels[v, u] < 0 and queued_by_group[v, u] != group:
                        queued_by_group[v, u] = group
                        cost = _compute_angle_difference(normal_angles[y, x], normal_angles[v, u])
                        frontier.append((cost, v, u))
        group += 1
    return labels


@compile_kernel()
def _reassign_weak_groups(
    labels: np.ndarray, strength: np.ndarray, normal_angles: np.ndarray
) -> None:
    """Move each pixel of a weak group to the most nearly parallel adjacent group, or to none."""
    pixels = list(zip(*np.nonzero(strength)))
    magnitudes = np.zeros(len(pixels))
    for y, x in pixels:
        magnitudes[labels[y, x]] += strength[y, x]
    unassigned = [(y, x) for y, x in pixels if magnitudes[labels[y, x]] < MIN_GROUP_MAGNITUDE]
    for y, x in unassigned:
        labels[y, x] = -1
    while True:
        for y, x in unassigned:
            min_difference = math.inf
            for v in range(y - 1, y + 2):
                for u in range(x - 1, x + 2):
                    difference = _compute_angle_difference(normal_angles[y, x], normal_angles[v, u])
                    if labels[v, u] >= 0 and (v, u) != (y, x) and difference < min_difference:
                        min_difference, labels[y, x] = difference, labels[v, u]
        remaining = [(y, x) for y, x in unassigned if labels[y, x] < 0]
        if len(remaining) == len(unassigned):
            return
        unassigned = remaining
