"""Enumeration and measurement of candidate segments, represented as sets of superpixels.

Shapes: N segments, S superpixels, E pairs of adjacent superpixels.
"""

import numpy as np

from mmwsl.ops.jit import compile_kernel
from mmwsl.proposals.grouping.hierarchy import Hierarchy


def enumerate_connected_unions(
    hierarchy: Hierarchy, pairs: np.ndarray, region_count: int, max_parts: int
) -> np.ndarray:
    """Enumerate the connected unions of regions at one level of a hierarchy.

    Args:
        hierarchy: The merge tree of the superpixels.
        pairs: (E, 2) adjacent superpixels.
        region_count: The number of regions at which to cut the hierarchy.
        max_parts: The maximum number of regions in one union.

    Returns:
        The (N, S) bool membership matrix of the unions, including the single regions.
    """
    nodes, region_indices = np.unique(hierarchy.cut_tree(region_count), return_inverse=True)
    singletons = np.eye(len(nodes), dtype=bool)
    adjacency = np.zeros(singletons.shape, bool)
    a, b = region_indices[pairs].T
    adjacency[a, b] = adjacency[b, a] = True
    unions_by_size = [singletons]
    for _ in range(max_parts - 1):
        previous = unions_by_size[-1]
        union_indices, added_regions = np.nonzero(previous @ adjacency & ~previous)
        unions_by_size.append(deduplicate_rows(previous[union_indices] | singletons[added_regions]))
    return np.concatenate(unions_by_size).take(region_indices, axis=1)


def deduplicate_rows(members: np.ndarray) -> np.ndarray:
    """Remove duplicate segments.

    Args:
        members: An (N, S) bool membership matrix.

    Returns:
        The unique rows, in order of first occurrence.
    """
    packed = np.packbits(members, axis=1)
    _, first_indices = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True)
    return members[np.sort(first_indices)]


@compile_kernel()
def compute_segment_boxes(members: np.ndarray, superpixel_boxes: np.ndarray) -> np.ndarray:
    """Compute the bounding box of each segment.

    Args:
        members: An (N, S) bool membership matrix.
        superpixel_boxes: (S, 4) integer xyxy boxes.

    Returns:
        (N, 4) int64 xyxy boxes.
    """
    coordinates = np.ascontiguousarray(superpixel_boxes.T).astype(np.int32)
    max_coordinate = np.int32(superpixel_boxes.max())
    boxes = np.empty((len(members), 4), np.int64)
    for segment in range(len(members)):
        x1 = y1 = max_coordinate
        x2 = y2 = np.int32(0)
        for i in range(len(superpixel_boxes)):
            if members[segment, i]:
                x1, y1 = min(x1, coordinates[0, i]), min(y1, coordinates[1, i])
                x2, y2 = max(x2, coordinates[2, i]), max(y2, coordinates[3, i])
        boxes[segment] = x1, y1, x2, y2
    return boxes


@compile_kernel()
def sum_along_boundaries(members: np.ndarray, pairs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sum per-pair values along the boundary of each segment.

    Args:
        members: An (N, S) bool membership matrix.
        pairs: (E, 2) adjacent superpixels.
        values: (E, K) values of the pairs.

    Returns:
        (N, K) float32 sums over the pairs that have exactly one superpixel in the segment.
    """
    columns = np.ascontiguousarray(members.T)
    sums = np.zeros((values.shape[1], len(members)), np.float32)
    for pair in range(len(pairs)):
        contains_a, contains_b = columns[pairs[pair, 0]], columns[pairs[pair, 1]]
        for k in range(len(sums)):
            value, totals = np.float32(values[pair, k]), sums[k]
            for segment in range(len(totals)):
                totals[segment] += value * np.float32(contains_a[segment] ^ contains_b[segment])
    return sums.T
