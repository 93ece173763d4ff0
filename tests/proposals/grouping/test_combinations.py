"""Tests of unions of regions, against reference computations on full masks."""

from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage

from mmwsl.proposals.grouping.combinations import (
    compute_segment_boxes,
    enumerate_connected_unions,
    sum_along_boundaries,
)
from mmwsl.proposals.grouping.hierarchy import build_hierarchy


@pytest.mark.parametrize("max_parts", [1, 2, 4])
def test_connected_unions_match_exhaustive_search(max_parts, build_random_graph):
    graph = build_random_graph(max_parts)
    hierarchy = build_hierarchy(graph, size_weight=1)
    roots = hierarchy.cut_tree(8)
    all_unions = [
        np.isin(roots, nodes)
        for count in range(1, max_parts + 1)
        for nodes in combinations(set(roots), count)
    ]
    expected = [row.tolist() for row in all_unions if ndimage.label(row[graph.labels])[1] == 1]
    unions = enumerate_connected_unions(hierarchy, graph.pairs, 8, max_parts)
    assert sorted(unions.tolist()) == sorted(expected)


def test_segment_boxes_and_boundary_sums_match_masks(build_random_graph, compute_mask_box):
    graph = build_random_graph(0)
    members = np.random.default_rng(0).random((40, len(graph))) < 0.4
    masks = members[:, graph.labels]
    boxes = compute_segment_boxes(members, graph.boxes)
    assert boxes.tolist() == [compute_mask_box(mask) for mask in masks]
    lengths = sum(np.diff(masks, axis=axis).sum(axis=(1, 2)) for axis in (1, 2))
    sums = sum_along_boundaries(members, graph.pairs, graph.boundary_lengths[:, None] * [1, 0.5])
    np.testing.assert_array_equal(sums, lengths[:, None] * [1, 0.5])
