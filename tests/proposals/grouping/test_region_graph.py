"""Tests of the region adjacency graph."""

import numpy as np


def test_region_graph_matches_expected_values(small_graph):
    assert small_graph.areas.tolist() == [4, 4, 1, 3]
    assert small_graph.boxes.tolist() == [[0, 0, 2, 2], [2, 0, 4, 2], [0, 2, 1, 3], [1, 2, 4, 3]]
    assert small_graph.pairs.tolist() == [[0, 1], [0, 2], [0, 3], [1, 3], [2, 3]]
    assert small_graph.boundary_lengths.tolist() == [2, 1, 1, 2, 1]
    values = np.arange(12).reshape(3, 4)
    assert small_graph.compute_boundary_means(values).tolist() == [3.5, 6, 7, 8.5, 8.5]
    bins = np.stack([values % 2, small_graph.labels // 2], axis=-1)
    expected = [[1 / 4, 1 / 4, 1 / 2, 0]] * 2 + [[1 / 2, 0, 0, 1 / 2], [1 / 6, 1 / 3, 0, 1 / 2]]
    np.testing.assert_allclose(small_graph.compute_histograms(bins, 2), expected)
